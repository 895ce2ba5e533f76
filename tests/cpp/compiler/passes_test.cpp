// Each graph pass, text in and text out.
#include "passes/passes.h"

#include "compiler/helpers.h"
#include "graph/rewrite.h"
#include "graph/verify.h"
#include "ops/interpreter.h"
#include "passes/concat_in_place.h"

namespace trivet::test {
namespace {

using Pass = std::function<Graph(const Graph&)>;

/// What the outputs need, in an order that does not depend on the order of the nodes.
std::string canonical_text(const Graph& graph) {
  Graph out;
  Values copies(graph.nodes().size());
  for (const auto& [name, value] : graph.inputs())
    copies[value->id] = out.input(name, value.type());
  const std::function<Value(Value)> copy = [&](Value x) {
    if (copies[x->id]) return copies[x->id];
    Values operands;
    for (const Value operand : x->operands) operands.push_back(copy(operand));
    return copies[x->id] = out.copy(*x, operands);
  };
  for (const auto& [name, value] : graph.outputs()) out.output(name, copy(value));
  return to_text(out, {.sources = false, .max_elements = 64});
}

/// Both texts follow `shared`, and define the output `y`.
void expect_pass(const Pass& pass, const std::string& shared, const std::string& before,
                 const std::string& after) {
  const auto read = [&](const std::string& text) {
    return remove_dead_nodes(parse(shared + "\n" + text + "\noutput \"y\" y"));
  };
  const Graph original = read(before);
  const Graph result = pass(original);
  verify(result);
  EXPECT_EQ(canonical_text(result), canonical_text(read(after)));

  Random random;
  std::vector<Tensor> inputs;
  for (const auto& [name, x] : original.inputs()) {
    inputs.push_back(random.tensor(x.dtype(), shape_at(x.shape(), {{Dim::symbol("n"), 3}})));
  }
  EXPECT_TRUE(agree(interpret(result, inputs).back(), interpret(original, inputs).back(), 1e-6));
}

void expect_unchanged(const Pass& pass, const std::string& shared, const std::string& text) {
  expect_pass(pass, shared, text, text);
}

const std::string cube = "x = input f32[n,2,4]";

TEST(Simplify, ComposesViews) {
  expect_pass(simplify, cube, "a = reshape(x, shape=[8*n])  y = reshape(a, shape=[n,8])",
              "y = reshape(x, shape=[n,8])");
  expect_pass(simplify, cube, "a = transpose(x, order=[1,2,0])  y = transpose(a, order=[0,2,1])",
              "y = transpose(x, order=[1,0,2])");
  expect_pass(simplify, cube,
              "a = transpose(x, order=[1,2,0])  b = transpose(a, order=[2,0,1])  y = exp(b)",
              "y = exp(x)");
  expect_pass(simplify, "x = input f32[4]",
              "a = broadcast(x, shape=[2,4])  y = broadcast(a, shape=[3,2,4])",
              "y = broadcast(x, shape=[3,2,4])");
}

TEST(Simplify, TurnsViewsThatMoveNothingIntoReshapes) {
  const std::string x = "x = input f32[n,1,4]";
  expect_pass(simplify, x, "y = transpose(x, order=[0,2,1])", "y = reshape(x, shape=[n,4,1])");
  expect_pass(simplify, x, "y = broadcast(x, shape=[1,n,1,4])", "y = reshape(x, shape=[1,n,1,4])");
  expect_unchanged(simplify, x, "y = transpose(x, order=[2,1,0])");
}

TEST(Simplify, DropsAWideningThatIsUndone) {
  expect_pass(simplify, "x = input f16[n]", "a = to_f32(x)  b = to_f16(a)  y = to_i8(b)",
              "y = to_i8(x)");
  expect_unchanged(simplify, "x = input f32[n]", "a = to_f16(x)  y = to_f32(a)");
}

TEST(Simplify, ComputesBeforeItBroadcasts) {
  const std::string wide = "x = input f32[1,4]  wide = broadcast(x, shape=[3,4])";
  expect_pass(simplify, wide, "y = exp(wide)", "e = exp(x)  y = broadcast(e, shape=[3,4])");
  expect_unchanged(simplify, wide,
                   "c = input f32[3,1]  tall = broadcast(c, shape=[3,4])  y = add(wide, tall)");
}

TEST(Simplify, DropsOnlyArithmeticThatChangesNoBit) {
  const auto given = [](const std::string& type, const std::string& value) {
    return fmt::format(
        "x = input {0}[4]  a = abs(x)  s = constant {0}[] {{{1}}}"
        "c = broadcast(s, shape=[4])",
        type, value);
  };
  expect_pass(simplify, given("f32", "1"), "b = mul(c, a)  y = div(b, c)", "y = abs(x)");
  expect_pass(simplify, given("f32", "0"), "b = neg(a)  d = neg(b)  y = sub(d, c)", "y = abs(x)");
  expect_pass(simplify, given("f32", "-0"), "y = add(a, c)", "y = abs(x)");
  expect_pass(simplify, given("i32", "0"), "y = add(c, a)", "y = abs(x)");
  expect_unchanged(simplify, given("f32", "0"), "y = add(x, c)");   // -0 + 0 is 0.
  expect_unchanged(simplify, given("f32", "-0"), "y = sub(x, c)");  // So is -0 - -0.
  expect_unchanged(simplify, given("f32", "0"), "y = mul(x, c)");   // NaN * 0 is NaN.
  expect_unchanged(simplify, given("f32", "1"), "y = div(c, x)");
}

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

TEST(FoldConstants, WidensAndDequantisesLargeWeights) {
  const auto product = [](Value x, Value stored) {
    const auto some = [&](const Ints& shape) {
      return ops::constant(x.graph(), Random().tensor(DType::F32, shape));
    };
    const Value steps = ops::cast(ops::transpose(stored, {1, 0}), DType::F32) - some({70, 1});
    return ops::matmul(x, ops::widen(ops::cast(some({70}) * steps / 3, DType::F16)));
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
    return ops::gather(ops::widen(table), {ops::cast(x, DType::I64)}, {-1, 1});
  };
  EXPECT_EQ(nodes_after_folding(lookup, DType::F16), 5);
}

TEST(MergeDuplicates, MergesWholeChains) {
  expect_pass(merge_duplicates, "x = input f32[2]  c = constant f32[2] {1, 2}  a = mul(x, c)",
              "d = constant f32[2] {1, 2}  b = mul(x, d)  y = sub(a, b)", "y = sub(a, a)");
}

TEST(MergeDuplicates, TellsNearTwinsApart) {
  expect_unchanged(merge_duplicates, "x = input f32[2,2]",
                   "a = reduce_add(x, axes=[0])  b = reduce_add(x, axes=[1])"
                   "y = matmul(b, a)");
  expect_unchanged(merge_duplicates, "",
                   "a = constant f32[] {0}  b = constant f32[] {-0}  y = add(a, b)");
  expect_unchanged(merge_duplicates, "",
                   "a = constant i8[] {1}  b = constant bool[] {1}  y = select(b, a, a)");
}

/// A channels-last image, and the same as [batch, channels, width].
const std::string image = R"(
  x = input f32[n,5,3]
  last = pool_max(x, size=[2], strides=[1], dilations=[1], before=[0], after=[0])
  first = transpose(last, order=[0,2,1]))";

TEST(ChooseLayouts, SinksTransposesAndPermutesAttributes) {
  const std::string back = "  y = transpose(r, order=[0,2,1])";
  const Pass pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
  expect_pass(pass, image, "e = exp(first)  y = add(e, first)",
              "e = exp(last)  r = add(e, last)" + back);
  expect_pass(pass, image, "y = concat(first, first, axis=[1])",
              "r = concat(last, last, axis=[2])" + back);
  expect_pass(pass, image, "y = slice(first, starts=[0,1,3], steps=[1,1,-1], shape=[n,2,4])",
              "r = slice(last, starts=[0,3,1], steps=[1,-1,1], shape=[n,4,2])" + back);
  expect_pass(pass, image + " z = constant f32[] {0}",
              "y = pad(first, z, before=[0,1,2], after=[0,0,3])",
              "r = pad(last, z, before=[0,2,1], after=[0,3,0])" + back);
  expect_pass(choose_layouts, image, "y = reduce_add(first, axes=[2])",
              "t = transpose(first, order=[0,2,1])  r = reduce_add(t, axes=[1])" + back);
}

TEST(ChooseLayouts, SinksATransposeThroughAGather) {
  expect_pass(choose_layouts, image + " k = iota(length=[2])  i = broadcast(k, shape=[n,3,2])",
              "y = gather(first, i, axes=[0,1,-1])",
              "t = transpose(first, order=[0,2,1])  j = transpose(i, order=[0,2,1])"
              "r = gather(t, j, axes=[0,-1,2])  y = transpose(r, order=[0,2,1])");
}

TEST(ChooseLayouts, FollowsAnImageWhileItsChannelsStayLast) {
  const Pass pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
  expect_pass(pass, image + " wide = reshape(last, shape=[n,6,2])",
              "t = transpose(wide, order=[0,2,1])  y = exp(t)",
              "e = exp(wide)  y = transpose(e, order=[0,2,1])");
}

TEST(ChooseLayouts, ShufflesChannelsWhileTheyAreLast) {
  const Pass pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
  expect_pass(pass, image + " wide = concat(last, last, axis=[2])",
              "t = transpose(wide, order=[0,2,1])  a = reshape(t, shape=[n,2,3,4])"
              "b = transpose(a, order=[0,2,1,3])  y = reshape(b, shape=[n,6,4])",
              "a = reshape(wide, shape=[n,4,2,3])  b = transpose(a, order=[0,1,3,2])"
              "r = reshape(b, shape=[n,4,6])  y = transpose(r, order=[0,2,1])");
}

TEST(ChooseLayouts, LeavesWhatIsNotAnImage) {
  expect_unchanged(choose_layouts, cube, "t = transpose(x, order=[0,2,1])  y = exp(t)");
  expect_unchanged(choose_layouts, image, "r = reshape(first, shape=[n,12])  y = exp(r)");
  expect_unchanged(choose_layouts, image, "y = broadcast(first, shape=[2,n,3,4])");
}

/// A square product, so that a scale of its rows has the size of a scale of its columns.
const std::string layer = R"(
  x = input f32[2,2]
  w = constant f32[2,2] {1, 2, 3, 4}
  p = matmul(x, w)
  s = constant f32[2] {10, 100}
  scale = broadcast(s, shape=[2,2]))";
const std::string scaled_product = "v = constant f32[2,2] {10, 200, 30, 400}  q = matmul(x, v)";

TEST(FoldScales, MovesAScaleIntoTheWeightsAndMergesBiases) {
  expect_pass(fold_scales, layer, "a = add(p, scale)  b = mul(scale, a)  y = add(b, scale)",
              scaled_product +
                  "c = constant f32[2] {110, 10100}  d = broadcast(c, shape=[2,2])  y = add(q, d)");
}

TEST(FoldScales, ScalesTheFiltersOfAConvolution) {
  const std::string window =
      "groups=[2], size=[2], strides=[1], dilations=[1], before=[1], after=[0])";
  expect_pass(fold_scales, "x = input f32[n,3,2]",
              "w = constant f32[2,1,2] {1, 2, 3, 4}  c = conv(x, w, " + window +
                  "s = constant f32[2] {2, -1}  b = broadcast(s, shape=[n,3,2])  y = mul(c, b)",
              "w = constant f32[2,1,2] {2, -2, 6, -4}  y = conv(x, w, " + window);
}

TEST(FoldScales, NeverCopiesSharedWeights) {
  expect_unchanged(fold_scales, layer, "a = mul(p, scale)  y = matmul(a, w)");
}

TEST(FoldScales, LeavesWhatItWouldChangeOrComputeTwice) {
  expect_unchanged(fold_scales, layer, "a = mul(p, scale)  y = sub(a, p)");
  expect_unchanged(fold_scales, layer, "output \"p\" p  y = mul(p, scale)");
  expect_unchanged(fold_scales, layer, "a = abs(p)  y = mul(a, scale)");
  expect_unchanged(fold_scales, layer, "q = matmul(w, x)  y = mul(q, scale)");
  expect_unchanged(fold_scales, layer, "y = mul(p, w)");
  expect_unchanged(
      fold_scales, layer,
      "r = constant f32[2,1] {2, 3}  rows = broadcast(r, shape=[2,2])  y = mul(p, rows)");
  expect_unchanged(
      fold_scales, layer,
      "r = constant f32[2] {2, inf}  big = broadcast(r, shape=[2,2])  y = mul(p, big)");
  expect_unchanged(
      fold_scales, layer,
      "r = constant f32[2] {2, 1e30}  big = broadcast(r, shape=[2,2])  y = mul(p, big)");
}

Graph pack_for_sse(const Graph& graph) { return pack_weights(graph, *find_target("cpu:sse")); }

TEST(PackWeights, AddsANodeThatFoldsAway) {
  expect_pass(pack_for_sse, layer, "y = matmul(x, w)",
              "k = pack(w, groups=[1], width=[4])  y = matmul(x, k, columns=[2])");
  expect_pass([](const Graph& graph) { return fold_constants(pack_for_sse(graph)); }, layer,
              "y = matmul(x, w)",
              "k = constant f32[1,1,2,4] {1, 2, 0, 0, 3, 4, 0, 0}  y = matmul(x, k, columns=[2])");
}

TEST(PackWeights, LeavesWhatNoRegisterTileWouldRead) {
  expect_unchanged(pack_for_sse, layer, "y = matmul(w, x)");
  expect_unchanged(pack_for_sse, layer,
                   "k = pack(w, groups=[1], width=[8])  y = matmul(x, k, columns=[2])");
  expect_unchanged(pack_for_sse, "x = input i32[2,1]",
                   "w = constant i32[1,1] {3}  y = matmul(x, w)");
  expect_unchanged(pack_for_sse, "x = input f32[1,3,2]  w = constant f32[1,1,2] {1, 2}",
                   "y = conv(x, w, groups=[2], size=[1], strides=[1], dilations=[1], before=[0], "
                   "after=[0])");
}

TEST(SeparateOutputs, CopiesInputsAndRepeats) {
  expect_pass(separate_outputs, "x = input f32[2]  a = neg(x)  output \"a\" a",
              "output \"x\" x  output \"again\" a  y = abs(x)",
              "b = reshape(x, shape=[2])  c = reshape(a, shape=[2])"
              "output \"x\" b  output \"again\" c  y = abs(x)");
}

TEST(RemoveDeadNodes, KeepsInputsChecksAndSources) {
  const Graph graph = remove_dead_nodes(parse(R"(
    x = input f32[n]
    unused = input f32[1]
    dead = reshape(x, shape=[6])
    y = neg(x) from "Neg" "flip"
    output "y" y)"));
  EXPECT_EQ(graph.nodes().size(), 3);
  EXPECT_EQ(graph.inputs().size(), 2);
  EXPECT_EQ(graph.checks().size(), 1);
  EXPECT_EQ(to_text(graph.outputs()[0].value->source), "node \"flip\" (Neg)");
}

/// The text of a slice of `x` with steps of 1.
std::string cut(const std::string& name, const std::string& x, const std::string& starts,
                const std::string& shape) {
  const std::vector<int> steps(std::ranges::count(starts, ',') + 1, 1);
  return fmt::format(" {} = slice({}, starts=[{}], steps=[{}], shape=[{}]) ", name, x, starts,
                     fmt::join(steps, ","), shape);
}

TEST(PushSlices, ThroughADiamondWithAReduction) {
  const auto norm = [](const std::string& x, const std::string& shape) {
    return fmt::format(
        "e = exp({})  s = reduce_add(e, axes=[2])  b = broadcast(s, shape=[{}])  d = div(e, b)", x,
        shape);
  };
  expect_pass(push_slices, cube, norm("x", "n,2,4") + cut("y", "d", "n-1,0,0", "1,2,4"),
              cut("c", "x", "n-1,0,0", "1,2,4") + norm("c", "1,2,4") + " y = div(e, b)");
  // The sum needs its whole row, so only the division is cut along that.
  expect_pass(push_slices, cube, norm("x", "n,2,4") + cut("y", "d", "0,1,3", "n,1,1"),
              cut("c", "x", "0,1,0", "n,1,4") + "e = exp(c)  s = reduce_add(e, axes=[2])" +
                  cut("f", "e", "0,0,3", "n,1,1") + "y = div(f, s)");
}

TEST(PushSlices, ThroughViewsOfOtherAxes) {
  expect_pass(push_slices, cube,
              "e = exp(x)  r = reshape(e, shape=[n,8])  t = transpose(r, order=[1,0])" +
                  cut("y", "t", "0,1", "8,n-1"),
              cut("c", "x", "1,0,0", "n-1,2,4") +
                  "e = exp(c)  r = reshape(e, shape=[n-1,8])  y = transpose(r, order=[1,0])");
  expect_unchanged(push_slices, cube,
                   "e = exp(x)  r = reshape(e, shape=[n,8])" + cut("y", "r", "0,3", "n,2"));
}

TEST(PushSlices, ThroughEachAxisOfAProductButItsDepth) {
  const std::string operands = cube + "  w = input f32[n,4,5]";
  expect_pass(
      push_slices, operands, "p = matmul(x, w)" + cut("y", "p", "2,1,3", "1,1,2"),
      cut("a", "x", "2,1,0", "1,1,4") + cut("b", "w", "2,0,3", "1,4,2") + "y = matmul(a, b)");
  // Constant weights could not be packed for a number of columns that varies.
  expect_unchanged(push_slices, operands, "p = matmul(x, w)" + cut("y", "p", "0,0,0", "n,2,n"));
}

TEST(PushSlices, ComposesThem) {
  expect_pass(push_slices, "x = input f32[20]",
              "e = exp(x)  a = slice(e, starts=[1], steps=[2], shape=[9])  t = tanh(a)"
              "  y = slice(t, starts=[2], steps=[3], shape=[2])",
              "c = slice(x, starts=[5], steps=[6], shape=[2])  e = exp(c)  y = tanh(e)");
}

TEST(PushSlices, OnlyAlongAxesWhereAllUsersAgree) {
  expect_pass(push_slices, cube,
              "e = exp(x)" + cut("a", "e", "0,1,0", "n,1,2") + cut("b", "e", "0,1,2", "n,1,2") +
                  "y = add(a, b)",
              cut("c", "x", "0,1,0", "n,1,4") + "e = exp(c)" + cut("a", "e", "0,0,0", "n,1,2") +
                  cut("b", "e", "0,0,2", "n,1,2") + "y = add(a, b)");
  expect_unchanged(push_slices, cube,
                   "e = exp(x)  output \"e\" e" + cut("y", "e", "0,1,0", "n,1,4"));
}

TEST(PushSlices, NotWhereThePositionMatters) {
  for (const char* node : {"e = scan_add(x, axis=[2])", "e = concat(x, x, axis=[2])"})
    expect_unchanged(push_slices, cube, node + cut("y", "e", "0,0,1", "n,2,2"));
}

TEST(PushSlices, NotOneThatRepeatsElements) {
  expect_unchanged(push_slices, "x = input f32[2]",
                   "e = exp(x)  y = slice(e, starts=[1], steps=[0], shape=[9])");
}

TEST(Simplify, DropsComparisonsThatARangeDecides) {
  const std::string shared = R"(
    mask = input bool[n]
    places = iota(length=[n])
    zero = constant i64[] {0}
    zeros = broadcast(zero, shape=[n]))";
  expect_pass(simplify, shared, "c = less_equal(zeros, places)\n d = and(c, mask)\n y = not(d)",
              "y = not(mask)");
  expect_unchanged(simplify, shared, "y = less(zeros, places)");
  expect_unchanged(simplify, shared, "y = less_equal(places, zeros)");
}

const char* const two_layers = R"(
    x = input f32[n,2]
    u = constant f32[1,1,2,2] {1, 2, 3, 4}
    v = constant f32[1,1,2,2] {5, 6, 7, 8}
    b = constant f32[2] {9, 10})";

const char* const siblings = R"(
    p = matmul(x, u, columns=[2])
    q = matmul(x, v, columns=[2])
    bias = broadcast(b, shape=[n,2])
    r = add(q, bias)
    t = transpose(r, order=[1,0])
    output "t" t
)";

TEST(MergeProducts, JoinsWeightsAndBiases) {
  expect_pass(merge_products, two_layers, std::string(siblings) + "y = transpose(p, order=[1,0])",
              R"(
    w = constant f32[1,2,2,2] {1, 2, 3, 4, 5, 6, 7, 8}
    c = constant f32[4] {-0.0, -0.0, 9, 10}
    all = matmul(x, w, columns=[4])
    bias = broadcast(c, shape=[n,4])
    sum = add(all, bias)
    p = slice(sum, shape=[n,2], starts=[0,0], steps=[1,1])
    r = slice(sum, shape=[n,2], starts=[0,2], steps=[1,1])
    t = transpose(r, order=[1,0])
    output "t" t
    y = transpose(p, order=[1,0]))");
}

TEST(MergeProducts, CostsNoEpilogueAndStoresNoWeightTwice) {
  expect_unchanged(merge_products, two_layers, std::string(siblings) + "y = tanh(p)");
  expect_unchanged(merge_products, two_layers, std::string(siblings) + R"(
    s = slice(p, shape=[n,2], starts=[0,1], steps=[1,-1])
    y = matmul(s, u, columns=[2]))");
}

/// The text of a convolution or a pool along one axis.
std::string slide(const std::string& call, int size, int stride = 1, int before = 0,
                  int after = 0) {
  return fmt::format(" {}{}, size=[{}], strides=[{}], dilations=[1], before=[{}], after=[{}]) ",
                     call, call.find("conv") == std::string::npos ? "" : ", groups=[1]", size,
                     stride, before, after);
}

const std::string line = R"(
  x = input f32[n,6,2]
  square = constant f32[1,2,2] {1, 2, 3, 4}
  narrow = constant f32[1,2,1] {1, -2}
  zero = constant f32[] {0})";

TEST(FoldPads, WidensThePaddingOfAWindow) {
  const std::string padded = "p = pad(x, zero, before=[0,1,0], after=[0,2,0])";
  expect_pass(fold_pads, line, padded + slide("y = conv(p, square", 1, 2, 1),
              slide("y = conv(x, square", 1, 2, 2, 2));
  expect_pass(fold_pads, line, padded + slide("y = pool_add(p", 3),
              slide("y = pool_add(x", 3, 1, 1, 2));
  expect_unchanged(fold_pads, line, padded + slide("y = pool_max(p", 3));
}

TEST(FoldPads, LeavesCropsAndOtherAxes) {
  for (const std::string amounts : {"[0,-1,0]", "[0,0,1]", "[1,0,0]"}) {
    expect_unchanged(
        fold_pads, line,
        "p = pad(x, zero, after=[0,0,0], before=" + amounts + ")" + slide("y = pool_add(p", 3));
  }
}

TEST(PushSlices, TheStrideOfAWindowOfOneTap) {
  expect_pass(
      push_slices, line,
      slide("a = pool_max(x", 3, 1, 1, 1) + "e = exp(a)" + slide("y = conv(e, square", 1, 2),
      slide("a = pool_max(x", 3, 2, 1, 1) + "e = exp(a)" + slide("y = conv(e, square", 1));
}

TEST(MovePools, ToTheSideWhereLessIsComputed) {
  expect_pass(move_pools, line, slide("c = conv(x, square", 1) + slide("y = pool_add(c", 2, 2),
              slide("p = pool_add(x", 2, 2) + slide("y = conv(p, square", 1));
  expect_pass(move_pools, line,
              slide("p = pool_add(x", 3, 1, 1, 1) + slide("y = conv(p, narrow", 1),
              slide("c = conv(x, narrow", 1) + slide("y = pool_add(c", 3, 1, 1, 1));
}

TEST(MovePools, NotPastABiasThatPaddingLeavesOut) {
  expect_unchanged(
      move_pools, line,
      slide("c = conv(x, square", 1) +
          "b = constant f32[2] {5, 6}  s = broadcast(b, shape=[n,6,2])  a = add(c, s)" +
          slide("y = pool_add(a", 2, 2, 1, 1));
}

const std::string branches = line + slide("a = conv(x, square", 1) + slide("b = conv(x, narrow", 1);

TEST(MovePools, BeforeAConcatOfChannels) {
  const std::string pooled = "j = concat(a, b, axis=[2])" + slide("y = pool_max(j", 3, 2);
  expect_pass(
      move_pools, branches, pooled,
      slide("p = pool_max(a", 3, 2) + slide("q = pool_max(b", 3, 2) + "y = concat(p, q, axis=[2])");
  expect_unchanged(move_pools, branches, "output \"a\" a " + pooled);
}

TEST(HoistEpilogues, GivesEachPartOfAConcatItsColumns) {
  expect_pass(hoist_epilogues, branches, R"(
    j = concat(a, b, axis=[2])
    k = constant f32[3] {1, 2, 3}  s = broadcast(k, shape=[n,6,3])
    m = mul(j, s)  y = max(m, j))",
              R"(
    k = constant f32[2] {1, 2}  s = broadcast(k, shape=[n,6,2])  m = mul(a, s)  p = max(m, a)
    l = constant f32[1] {3}  t = broadcast(l, shape=[n,6,1])  o = mul(b, t)  q = max(o, b)
    y = concat(p, q, axis=[2]))");
}

TEST(HoistEpilogues, NotWhereAValueWouldBeStoredTwice) {
  const std::string joined = branches + "j = concat(a, b, axis=[2])";
  expect_unchanged(hoist_epilogues, joined, "output \"a\" a  y = exp(j)");
  expect_unchanged(hoist_epilogues, joined, "output \"j\" j  y = exp(j)");
}

TEST(AbsorbFlattens, ReordersTheRowsOfTheWeights) {
  const Pass pass = [](const Graph& g) { return fold_constants(absorb_flattens(g)); };
  expect_pass(pass, "x = input f32[n,2,3]", R"(
    t = transpose(x, order=[0,2,1])  r = reshape(t, shape=[n,6])
    w = constant f32[6,1] {1, 2, 3, 4, 5, 6}  k = pack(w, groups=[1], width=[1])
    y = matmul(r, k, columns=[1]))",
              R"(
    r = reshape(x, shape=[n,6])  k = constant f32[1,1,6,1] {1, 3, 5, 2, 4, 6}
    y = matmul(r, k, columns=[1]))");
}

TEST(ConcatInPlace, NestsOneThatGrowsAndCopiesAnInput) {
  const Pass pass = [](const Graph& graph) { return concat_in_place(graph, true); };
  expect_pass(
      pass, branches,
      "i = concat(x, a, axis=[2])  e = exp(i)  output \"e\" e  y = concat(x, a, b, axis=[2])",
      "c = reshape(x, shape=[n,6,2])  i = concat(c, a, axis=[2], in_place=[])"
      "e = exp(i)  output \"e\" e  y = concat(i, b, axis=[2], in_place=[])");
}

TEST(ConcatInPlace, TrustsNoMarkAndLeavesWhatNoAnchorMakes) {
  for (const bool enabled : {false, true}) {
    expect_pass([&](const Graph& graph) { return concat_in_place(graph, enabled); }, cube,
                "e = neg(x)  y = concat(x, e, axis=[1], in_place=[])",
                "e = neg(x)  y = concat(x, e, axis=[1])");
  }
}

/// Both texts follow an input `x` and a constant `w`.
void expect_narrowed(std::optional<DType> half, const std::string& before,
                     const std::string& after) {
  const auto read = [](const std::string& text) {
    return parse("x = input f32[n,2]  w = constant f32[2,2] {1, 2, 3, 4}\n" + text +
                 "\noutput \"y\" y");
  };
  EXPECT_EQ(canonical_text(narrow_activations(read(before), half)), canonical_text(read(after)));
}

TEST(NarrowActivations, RoundsAValueOnceForAllItsUsers) {
  expect_narrowed(DType::F16, R"(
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

TEST(NarrowActivations, KeepsInputsAndOutputsWholeForOtherUsers) {
  expect_narrowed(DType::BF16, R"(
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

TEST(NarrowActivations, LeavesWeightsThatWouldOverflow) {
  expect_narrowed(DType::F16, "u = constant f32[2,1] {1, 65520}  y = matmul(x, u)",
                  "u = constant f32[2,1] {1, 65520}  h = to_f16(x)  y = matmul(h, u)");
}

TEST(NarrowActivations, RoundsNothingUnlessItIsAsked) {
  expect_narrowed({}, "h = to_f16(x)  a = to_f32(h)  p = matmul(a, w)  y = matmul(p, w)",
                  "h = to_f16(x)  p = matmul(h, w)  y = matmul(p, w)");
}

}  // namespace
}  // namespace trivet::test
