// The passes that fold, pack, merge and round what matmuls read.
#include "backend/cuda/downcast_activations.h"
#include "backend/pack_weights.h"
#include "compiler/expect_pass.h"
#include "driver/backends.h"
#include "passes/canonicalize/undo_lowering.h"
#include "passes/optimize/fold_batch_norms.h"
#include "passes/optimize/fold_constants.h"
#include "passes/optimize/fuse_horizontally.h"

namespace trivet::test {
namespace {

TEST(FoldConstants, ComputesWhatIsSmall) {
  expect_pass(fold_constants, "c = constant f32[2,2] {1, 2, 3, 4}",
              "t = transpose(c, order=[1,0])  p = matmul(c, t)  y = reduce_max(p, axes=[0])",
              "y = constant f32[1,2] {11, 25}");
  expect_pass(fold_constants, "", "i = iota(length=[3])  y = to_f32(i)",
              "y = constant f32[3] {0, 1, 2}");
}

TEST(FoldConstants, LeavesWhatIsLargeOrDependsOnSizes) {
  const std::string c = "x = input f32[n]  c = constant f32[1] {2}";
  expect_unchanged(fold_constants, c, "y = broadcast(c, shape=[3])");
  expect_unchanged(fold_constants, c, "b = broadcast(c, shape=[5000])  y = neg(b)");
  expect_unchanged(fold_constants, c, "b = broadcast(c, shape=[n])  y = reduce_add(b, axes=[0])");
  expect_unchanged(fold_constants, c, "s = sizes(values=[n], shape=[1])  y = neg(s)");
}

/// How many nodes `fold_constants` leaves of the last one that `build` makes. Its value must stay.
size_t nodes_after_folding(const std::function<Value(Value x, Value table)>& build, DType stored) {
  Graph graph;
  Random random;
  const Value x = graph.input("x", {DType::F32, {1, 70}});
  graph.output("y", build(x, ops::constant(graph, random.tensor(stored, {70, 70}))));
  const Graph folded = remove_dead_nodes(fold_constants(graph));
  const std::vector inputs{random.tensor(DType::F32, {1, 70})};
  EXPECT_TRUE(agree(interpret(folded, inputs)[0], interpret(graph, inputs)[0]));
  return folded.nodes().size();
}

TEST(FoldConstants, UpcastsAndDequantisesLargeWeights) {
  const auto product = [](Value x, Value stored) {
    const auto some = [&](const Ints& shape) {
      return ops::constant(x.graph(), Random().tensor(DType::F32, shape));
    };
    const Value steps = ops::cast(ops::transpose(stored, {1, 0}), DType::F32) - some({70, 1});
    return ops::matmul(x, ops::upcast(ops::cast(some({70}) * steps / 3, DType::F16)));
  };
  for (const DType stored : {DType::F16, DType::BF16, DType::I8, DType::U8}) {
    EXPECT_EQ(nodes_after_folding(product, stored), 3);
  }
}

TEST(FoldConstants, JoinsLargeWeightsAlongAnyAxis) {
  for (const int64_t axis : {0, 1, 2}) {
    const auto product = [=](Value x, Value stored) {
      const Value first = ops::reshape(stored, {7, 10, 70});
      const Value second = ops::reshape(ops::transpose(stored, {1, 0}), {7, 10, 70});
      return ops::matmul(x, ops::reshape(ops::concat({first, second, first}, axis), {70, 210}));
    };
    EXPECT_EQ(nodes_after_folding(product, DType::F32), 3);
  }
}

TEST(FoldConstants, DoesNotRepeatTheWorkOfNestedConcats) {
  const auto product = [](Value x, Value weights) {
    for (int level = 0; level < 60; ++level)
      weights = ops::slice(ops::concat({weights, weights}, 1), {0, 1}, {1, 1}, {70, 70});
    return ops::matmul(x, weights);
  };
  EXPECT_EQ(nodes_after_folding(product, DType::F32), 3);
}

TEST(FoldConstants, LeavesATableNarrow) {
  const auto lookup = [](Value x, Value table) {
    return ops::gather(ops::upcast(table), {ops::cast(x, DType::I64)}, {-1, 1});
  };
  EXPECT_EQ(nodes_after_folding(lookup, DType::F16), 5);
}

/// A square matmul, so that a scale of its rows has the size of a scale of its columns.
const std::string layer = R"(
  x = input f32[2,2]
  w = constant f32[2,2] {1, 2, 3, 4}
  p = matmul(x, w)
  s = constant f32[2] {10, 100}
  scale = broadcast(s, shape=[2,2]))";
const std::string scaled_product = "v = constant f32[2,2] {10, 200, 30, 400}  q = matmul(x, v)";

TEST(FoldBatchNorms, MovesAScaleIntoTheWeightsAndMergesBiases) {
  expect_pass(fold_batch_norms, layer, "a = add(p, scale)  b = mul(scale, a)  y = add(b, scale)",
              scaled_product +
                  "c = constant f32[2] {110, 10100}  d = broadcast(c, shape=[2,2])  y = add(q, d)");
}

TEST(FoldBatchNorms, ScalesTheFiltersOfAConvolution) {
  const std::string window =
      "groups=[2], size=[2], strides=[1], dilations=[1], before=[1], after=[0])";
  expect_pass(fold_batch_norms, "x = input f32[n,3,2]",
              "w = constant f32[2,1,2] {1, 2, 3, 4}  c = conv(x, w, " + window +
                  "s = constant f32[2] {2, -1}  b = broadcast(s, shape=[n,3,2])  y = mul(c, b)",
              "w = constant f32[2,1,2] {2, -2, 6, -4}  y = conv(x, w, " + window);
}

TEST(FoldBatchNorms, NeverCopiesSharedWeights) {
  expect_unchanged(fold_batch_norms, layer, "a = mul(p, scale)  y = matmul(a, w)");
}

TEST(FoldBatchNorms, LeavesWhatItWouldChangeOrComputeTwice) {
  expect_unchanged(fold_batch_norms, layer, "a = mul(p, scale)  y = sub(a, p)");
  expect_unchanged(fold_batch_norms, layer, "output \"p\" p  y = mul(p, scale)");
  expect_unchanged(fold_batch_norms, layer, "a = abs(p)  y = mul(a, scale)");
  expect_unchanged(fold_batch_norms, layer, "q = matmul(w, x)  y = mul(q, scale)");
  expect_unchanged(fold_batch_norms, layer, "y = mul(p, w)");
  expect_unchanged(
      fold_batch_norms, layer,
      "r = constant f32[2,1] {2, 3}  rows = broadcast(r, shape=[2,2])  y = mul(p, rows)");
  expect_unchanged(
      fold_batch_norms, layer,
      "r = constant f32[2] {2, inf}  big = broadcast(r, shape=[2,2])  y = mul(p, big)");
  expect_unchanged(
      fold_batch_norms, layer,
      "r = constant f32[2] {2, 1e38}  big = broadcast(r, shape=[2,2])  y = mul(p, big)");
}

Graph pack_for_sse(const Graph& graph) {
  return pack_weights(graph, *make_backend({.target = "cpu:sse"}));
}

TEST(PackWeights, PacksSharedWeightsOnce) {
  expect_pass(pack_for_sse, layer, "y = matmul(p, w)",
              "k = constant f32[1,1,2,4] {1, 2, 0, 0, 3, 4, 0, 0}"
              "q = matmul(x, k, columns=[2])  y = matmul(q, k, columns=[2])");
}

TEST(PackWeights, LeavesWhatNoMicrokernelWouldRead) {
  expect_unchanged(pack_for_sse, layer, "y = matmul(w, x)");
  expect_unchanged(pack_for_sse, "x = input i32[2,1]",
                   "w = constant i32[1,1] {3}  y = matmul(x, w)");
  expect_unchanged(pack_for_sse, "x = input f32[1,3,2]  w = constant f32[1,1,2] {1, 2}",
                   "y = conv(x, w, groups=[2], size=[1], strides=[1], dilations=[1], before=[0], "
                   "after=[0])");
}

TEST(UndoLowering, UnpacksAndSplitsGroups) {
  const auto undo = [](const Graph& graph) { return fold_constants(undo_lowering(graph)); };
  const std::string window = "size=[1], strides=[1], dilations=[1], before=[0], after=[0])";
  expect_pass(
      undo, "x = input f32[n,4]",
      "k = constant f32[1,1,2,4] {1, 3, 2, 4, 5, 7, 6, 8}  y = matmul(x, k, columns=[2], kr=[2])",
      "w = constant f32[4,2] {1, 2, 3, 4, 5, 6, 7, 8}  y = matmul(x, w)");
  expect_pass(undo, "x = input f32[n,3,4]",
              "k = constant f32[2,1,1,2,3] {1, 0, 0, 0, 2, 0, 3, 0, 0, 0, 4, 0}"
              "y = conv(x, k, groups=[2], joined=[2], columns=[4], " +
                  window,
              "w = constant f32[1,1,4] {1, 2, 3, 4}  y = conv(x, w, groups=[4], " + window);
}

const char* const two_layers = R"(
    x = input f32[n,1]
    u = constant f32[1,8] {1, 2, 3, 4, 5, 6, 7, 8}
    v = constant f32[1,8] {9, 8, 7, 6, 5, 4, 3, 2}
    b = constant f32[8] {1, 2, 3, 4, 4, 3, 2, 1})";

const char* const siblings = R"(
    p = matmul(x, u)
    q = matmul(x, v)
    bias = broadcast(b, shape=[n,8])
    r = add(q, bias)
    t = transpose(r, order=[1,0])
    output "t" t
)";

TEST(FuseHorizontally, JoinsWeightsAndBiases) {
  expect_pass(fuse_horizontally, two_layers,
              std::string(siblings) + "y = transpose(p, order=[1,0])",
              R"(
    w = constant f32[1,16] {1, 2, 3, 4, 5, 6, 7, 8, 9, 8, 7, 6, 5, 4, 3, 2}
    c = constant f32[16] {-0.0, -0.0, -0.0, -0.0, -0.0, -0.0, -0.0, -0.0, 1, 2, 3, 4, 4, 3, 2, 1}
    all = matmul(x, w)
    bias = broadcast(c, shape=[n,16])
    sum = add(all, bias)
    p = slice(sum, shape=[n,8], starts=[0,0], steps=[1,1])
    r = slice(sum, shape=[n,8], starts=[0,8], steps=[1,1])
    t = transpose(r, order=[1,0])
    output "t" t
    y = transpose(p, order=[1,0]))");
}

TEST(FuseHorizontally, CostsNoEpilogueAndStoresNoWeightTwice) {
  expect_unchanged(fuse_horizontally, two_layers, std::string(siblings) + "y = tanh(p)");
  expect_unchanged(fuse_horizontally, two_layers, std::string(siblings) + R"(
    s = slice(p, shape=[n,1], starts=[0,1], steps=[1,1])
    y = matmul(s, u))");
}

/// Both texts follow an input `x` and a constant `w`.
void expect_downcast(std::optional<DType> half, const std::string& before,
                     const std::string& after) {
  const auto read = [](const std::string& text) {
    return parse("x = input f32[n,2]  w = constant f32[2,2] {1, 2, 3, 4}\n" + text +
                 "\noutput \"y\" y");
  };
  EXPECT_EQ(canonical_text(cuda::downcast_activations(read(before), half)),
            canonical_text(read(after)));
}

TEST(DowncastActivations, RoundsAValueOnceForAllItsUsers) {
  expect_downcast(DType::F16, R"(
    a = exp(x)
    r = reshape(a, shape=[1,n,2])
    p = matmul(r, w)
    y = add(p, r))",
                  R"(
    a = exp(x)
    h = to_f16(a)
    r = reshape(h, shape=[1,n,2])
    u = constant f16[2,2] {1, 2, 3, 4}
    p = matmul(r, u)
    wide = to_f32(r)
    y = add(p, wide))");
}

TEST(DowncastActivations, KeepsInputsAndOutputsWholeForOtherUsers) {
  expect_downcast(DType::BF16, R"(
    p = matmul(x, w)
    a = add(p, x)
    output "a" a
    q = matmul(a, w)
    y = add(q, a))",
                  R"(
    u = constant bf16[2,2] {1, 2, 3, 4}
    h = to_bf16(x)
    p = matmul(h, u)
    a = add(p, x)
    output "a" a
    g = to_bf16(a)
    q = matmul(g, u)
    y = add(q, a))");
}

TEST(DowncastActivations, LeavesWeightsThatWouldOverflow) {
  expect_downcast(DType::F16, "u = constant f32[2,1] {1, 65520}  y = matmul(x, u)",
                  "u = constant f32[2,1] {1, 65520}  h = to_f16(x)  y = matmul(h, u)");
}

TEST(DowncastActivations, RoundsNothingUnlessItIsAsked) {
  expect_downcast({}, "h = to_f16(x)  a = to_f32(h)  p = matmul(a, w)  y = matmul(p, w)",
                  "h = to_f16(x)  p = matmul(h, w)  y = matmul(p, w)");
}

}  // namespace
}  // namespace trivet::test
