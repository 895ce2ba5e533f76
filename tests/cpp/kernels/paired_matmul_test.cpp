// Winograd's inner product, in the dense layers of a packed encoder.
#include <cmath>

#include "backend/cpu/backend.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/nn/attention.h"

namespace trivet::test {
namespace {

using PairedMatmul = OnCpu;

constexpr int64_t size = 256;

/// This is what marks a graph as a packed encoder.
void add_packed_attention(Net& net) {
  const Value x = net.input({1, 1, 2, 4});
  const Value begins = net.indices({2}, 1);
  net.output(ops::attention(x, x, x, {.begins = begins, .ends = begins + 2}).result);
}

Compiled for_zen(const Net& net) {
  return {net.graph, *cpu::make_backend(find_cpu("cpu:zen4").value()), 3};
}

Tensor scaled(Tensor x, const std::function<float(int64_t, int64_t)>& factor) {
  const int64_t columns = x.shape()[1];
  const std::span values = x.values<float>();
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] *= factor(i / columns, i % columns);
  return x;
}

TEST_F(PairedMatmul, OfAnyRowsAndColumns) {
  for (const auto& [depth, columns] : {std::pair(256, 256), {320, 259}, {576, 600}}) {
    Net net;
    const Value x = net.input({Dim::symbol("n"), depth});
    const Value y = ops::matmul(x, net.weights({depth, columns}));
    net.output(y + net.weights({columns}) + net.input(y.shape()));
    add_packed_attention(net);
    const Compiled compiled = for_zen(net);
    ASSERT_TRUE(compiled.uses("winograd"));
    for (const int64_t rows : {0, 1, 2, 3, 4, 5, 11, depth == size ? 83 : 7}) {
      const std::vector<Tensor> inputs = net.sample_inputs({{x.dim(0), rows}});
      EXPECT_TRUE(compiled.gives(inputs, interpret(net.graph, inputs), rounding)) << rows;
    }
  }
}

TEST_F(PairedMatmul, KeepsTheDigitsOfEachRow) {
  const std::vector<float> scales{0, 1e-12F, 1e-3F, 1, 1e12F, 1, 1};
  Random random;
  // The last two rows have outliers, as trained encoders do: one alone, and both of a pair.
  const Tensor rows = scaled(random.tensor(DType::F32, {7, size}), [&](int64_t r, int64_t k) {
    return r >= 5 && k <= r - 5 ? 1e4F : scales[r];
  });
  Net net;
  const Value x = net.input(rows);
  net.output(ops::matmul(x, net.weights({size, size}) * 1e-3));
  add_packed_attention(net);
  const Compiled compiled = for_zen(net);
  ASSERT_TRUE(compiled.uses("winograd"));
  const std::vector<Tensor> inputs = net.sample_inputs();
  const Tensor found = compiled.run(inputs)[0];
  const Tensor expected = interpret(net.graph, inputs)[0];
  for (int64_t r = 0; r < std::ssize(scales); ++r) {
    double error = 0;
    double norm = 0;
    for (int64_t i = r * size; i < (r + 1) * size; ++i) {
      error = std::hypot(error, found.values<float>()[i] - expected.values<float>()[i]);
      norm = std::hypot(norm, expected.values<float>()[i]);
    }
    EXPECT_LE(error, 1e-5 * norm) << "in row " << r;
  }
}

TEST_F(PairedMatmul, IsOnlyForEvenWeightsInAnEncoder) {
  const auto is_paired = [](bool is_encoder, const auto& factor) {
    Net net;
    const Tensor weights = scaled(Random().tensor(DType::F32, {size, size}), factor);
    net.output(ops::matmul(net.input({3, size}), ops::constant(net.graph, weights)));
    if (is_encoder) add_packed_attention(net);
    return for_zen(net).uses("winograd");
  };
  const auto even = [](int64_t, int64_t) { return 1.0F; };
  EXPECT_TRUE(is_paired(true, even));
  EXPECT_FALSE(is_paired(false, even));
  EXPECT_FALSE(is_paired(true, [](int64_t k, int64_t) { return k == 9 ? 0.01F : 1; }));
  EXPECT_FALSE(is_paired(true, [](int64_t, int64_t n) { return n == 9 ? 0.01F : 1; }));
  EXPECT_FALSE(is_paired(true, [](int64_t k, int64_t n) { return k + n == 0 ? INFINITY : 1; }));
  EXPECT_FALSE(is_paired(true, [](int64_t, int64_t) { return 0.0F; }));
}

}  // namespace
}  // namespace trivet::test
