// Sums of so many equal terms that a single float32 would drift, in every kernel template that
// sums.
#include <algorithm>

#include "ir/primitives/ordering.h"
#include "kernels/windows.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"

namespace trivet::test {
namespace {

/// One float32 that takes this many terms of 0.1 in turn is off by 1e-4 or more.
constexpr int64_t many = 70'000;

Tensor filled(const Ints& shape, float value) {
  Tensor tensor(DType::F32, shape);
  std::ranges::fill(tensor.values<float>(), value);
  return tensor;
}

/// Gives `build` inputs of these shapes that are 0.1 everywhere, with static and with symbolic
/// sizes for `many`. The last element of its result must be `expected`.
void expect_sum(const std::vector<Ints>& shapes, const std::function<Value(const Values&)>& build,
                double expected, const std::string& kernel, double tolerance = 2e-5) {
  for (const Dim& length : {Dim(many), Dim::symbol("n")}) {
    Net net;
    Values operands;
    std::vector<Tensor> inputs;
    for (const Ints& shape : shapes) {
      Dims declared = to_dims(shape);
      std::ranges::replace(declared, Dim(many), length);
      operands.push_back(net.input(declared));
      inputs.push_back(filled(shape, 0.1F));
    }
    net.output(build(operands));
    for (const auto& backend : backends()) {
      const Compiled compiled(net.graph, *backend, 3);
      EXPECT_TRUE(tests_a_gpu() || compiled.uses(kernel)) << backend->target().name;
      // A GPU's blocks are longer.
      EXPECT_NEAR(compiled.run(inputs)[0].values<float>().back() / expected, 1,
                  tests_a_gpu() ? 1e-4 : tolerance)
          << backend->target().name << " at " << to_text(length);
    }
  }
}

TEST(LongSums, AlongAnyAxes) {
  const auto along = [](const ops::Axes& axes) {
    return [axes](const Values& x) { return ops::sum(x[0], axes); };
  };
  expect_sum({{many, 3}}, along({0, 1}), 0.3 * many, "reduce", 2e-6);
  expect_sum({{many, 16}}, along({0}), 0.1 * many, "reduce", 2e-6);
  expect_sum({{many, 37}}, along({0, 1}), 3.7 * many, "reduce", 2e-6);
  expect_sum({{1, 16 * many}}, along({1}), 1.6 * many, "reduce", 2e-6);
}

TEST(LongSums, InAScan) {
  for (const int64_t lines : {1, 5}) {
    expect_sum(
        {{many, lines}}, [](const Values& x) { return ops::scan(Op::Add, x[0], 0); }, 0.1 * many,
        "scan", 1e-6);
  }
}

TEST(LongSums, InAPool) {
  const Window whole{{many / 7, 7}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  expect_sum(
      {{1, many / 7, 7, 5}}, [&](const Values& x) { return ops::pool(Op::Add, x[0], whole); },
      0.1 * many, "window");
}

TEST(LongSums, InAMatmul) {
  expect_sum(
      {{7, many}, {many, 5}}, [](const Values& x) { return ops::matmul(x[0], x[1]); }, 0.01 * many,
      "gemm");
}

TEST(LongSums, InAMatmulThatSkipsZeros) {
  const auto dense = [](const Values& x) {
    return ops::matmul(ops::relu(x[0]), ops::constant(x[0].graph(), filled({many + 1, 32}, 1)));
  };
  expect_sum({{1, many + 1}}, dense, 0.1 * (many + 1), "gemm", 5e-5);
}

TEST(LongSums, InAttention) {
  const auto attend = [](const Values& x) {
    const Value scores = ops::matmul(x[0], ops::transpose(x[1], {0, 2, 1}));
    return ops::matmul(ops::softmax(scores, {2}), x[2] * 10);
  };
  expect_sum({{1, 2, 8}, {1, many, 8}, {1, many, 8}}, attend, 1, "attention");
}

}  // namespace
}  // namespace trivet::test
