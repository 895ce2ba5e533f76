// Dense layers that skip the zeros of a single row.
#include <algorithm>
#include <cmath>

#include "driver/pipeline.h"
#include "ir/graph/rewrite.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using SparseGemv = OnCpu;

const Options small_cache{.kernel = "gemm", .l2_bytes = 1024};

Value dense(Net& net, Value x, const Dim& columns, DType type = DType::F32) {
  return ops::matmul(x, ops::cast(net.weights({x.dim(-1), columns}, type), DType::F32));
}

bool is_sparse(const char* target, const Dim& rows, int64_t depth, bool rectified, int level = 3) {
  Net net;
  const Value x = net.input({rows, depth});
  net.output(dense(net, rectified ? ops::relu(x) : x, 512));
  const Scheduled lowered =
      run_pipeline(remove_dead_nodes(net.graph), *make_backend({.target = target}), {level});
  return lowered.graph.outputs()[0].value->as<attr::Matmul>().sparse.has_value();
}

TEST_F(SparseGemv, IsChosenForLargeWeightsAfterARelu) {
  EXPECT_TRUE(is_sparse("cpu:avx2", 1, 1024, true));
  EXPECT_FALSE(is_sparse("cpu:avx2", 1, 1024, false));
  EXPECT_FALSE(is_sparse("cpu:avx2", 1, 64, true));
  EXPECT_FALSE(is_sparse("cpu:avx2", 2, 1024, true));
  EXPECT_FALSE(is_sparse("cpu:avx2", 1, 1024, true, 2));
  // Where the row may have company, the tile's own panels must be wide enough.
  EXPECT_TRUE(is_sparse("cpu:avx512", Dim::symbol("n"), 1024, true));
  EXPECT_FALSE(is_sparse("cpu:avx2", Dim::symbol("n"), 1024, true));
}

TEST_F(SparseGemv, OfAnyWidthAndBesideOtherRows) {
  for (const DType type : {DType::F32, DType::F16}) {
    const auto layer = [type](const Dim& columns) -> Case {
      return [=](Net& net, const Dims& s) {
        const Value y = dense(net, ops::relu(net.input({s[0], s[1], 300})), columns, type);
        return ops::sigmoid(y + net.weights({columns})) + net.input(y.shape());
      };
    };
    for (const int64_t columns : {3, 64, 129}) check_static(layer(columns), {{1, 1}}, small_cache);
    check_symbolic(layer(250), {{0, 1}, {1, 1}, {1, 2}, {7, 1}}, small_cache);
  }
}

TEST_F(SparseGemv, SurvivesMerging) {
  check_static(
      [](Net& net, const Dims&) {
        const Value x = ops::relu(net.input({1, 40}));
        const Value first = dense(net, x, 64);
        const Value second = dense(net, x, 128);
        net.output(ops::reshape(first, {8, 8}));
        return ops::reshape(second, {16, 8});
      },
      {{}}, small_cache);
}

TEST_F(SparseGemv, TakesAllZerosNoZerosAndNaN) {
  Net net;
  net.output(dense(net, ops::relu(net.input({1, 40})), 70));
  for (const auto& backend : backends(small_cache.l2_bytes)) {
    const Compiled compiled(net.graph, *backend, 3);
    for (const float value : {-1.0F, 1.0F, std::nanf("")}) {
      const Tensor x(DType::F32, {1, 40});
      std::ranges::fill(x.values<float>(), value);
      EXPECT_TRUE(compiled.gives({x}, interpret(net.graph, {x}), rounding));
    }
  }
}

TEST_F(SparseGemv, DoesNotHideAWeightThatIsNotFinite) {
  for (const DType type : {DType::F32, DType::F16}) {
    for (const double special : {nan, -inf}) {
      check_static(
          [&](Net& net, const Dims&) {
            const Tensor weights = Random().tensor(type, {41, 70});
            write_element(weights, weights.size() - 2, make_scalar(type, special));
            const Value zeros = ops::relu(net.input({1, 41}) - 100);
            return ops::matmul(zeros, ops::cast(ops::constant(net.graph, weights), DType::F32));
          },
          {{}}, small_cache);
    }
  }
}

}  // namespace
}  // namespace trivet::test
