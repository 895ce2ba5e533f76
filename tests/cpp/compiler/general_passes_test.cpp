// The passes that serve any graph: they remove work, and set its outputs apart.
#include "compiler/expect_pass.h"
#include "passes/canonicalize/cse.h"
#include "passes/canonicalize/simplify.h"
#include "passes/optimize/push_down_slices.h"
#include "schedule/separate_outputs.h"

namespace trivet::test {
namespace {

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

TEST(Simplify, DropsAnUpcastThatIsUndone) {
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

TEST(Cse, MergesWholeChains) {
  expect_pass(cse, "x = input f32[2]  c = constant f32[2] {1, 2}  a = mul(x, c)",
              "d = constant f32[2] {1, 2}  b = mul(x, d)  y = sub(a, b)", "y = sub(a, a)");
}

TEST(Cse, TellsNearTwinsApart) {
  expect_unchanged(cse, "x = input f32[2,2]",
                   "a = reduce_add(x, axes=[0])  b = reduce_add(x, axes=[1])"
                   "y = matmul(b, a)");
  expect_unchanged(cse, "", "a = constant f32[] {0}  b = constant f32[] {-0}  y = add(a, b)");
  expect_unchanged(cse, "", "a = constant i8[] {1}  b = constant bool[] {1}  y = select(b, a, a)");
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

TEST(PushDownSlices, ThroughADiamondWithAReduction) {
  const auto norm = [](const std::string& x, const std::string& shape) {
    return fmt::format(
        "e = exp({})  s = reduce_add(e, axes=[2])  b = broadcast(s, shape=[{}])  d = div(e, b)", x,
        shape);
  };
  expect_pass(push_down_slices, cube, norm("x", "n,2,4") + cut("y", "d", "n-1,0,0", "1,2,4"),
              cut("c", "x", "n-1,0,0", "1,2,4") + norm("c", "1,2,4") + " y = div(e, b)");
  // The sum needs its whole row, so only the division is cut along that.
  expect_pass(push_down_slices, cube, norm("x", "n,2,4") + cut("y", "d", "0,1,3", "n,1,1"),
              cut("c", "x", "0,1,0", "n,1,4") + "e = exp(c)  s = reduce_add(e, axes=[2])" +
                  cut("f", "e", "0,0,3", "n,1,1") + "y = div(f, s)");
}

TEST(PushDownSlices, ThroughViewsOfOtherAxes) {
  expect_pass(push_down_slices, cube,
              "e = exp(x)  r = reshape(e, shape=[n,8])  t = transpose(r, order=[1,0])" +
                  cut("y", "t", "0,1", "8,n-1"),
              cut("c", "x", "1,0,0", "n-1,2,4") +
                  "e = exp(c)  r = reshape(e, shape=[n-1,8])  y = transpose(r, order=[1,0])");
  expect_unchanged(push_down_slices, cube,
                   "e = exp(x)  r = reshape(e, shape=[n,8])" + cut("y", "r", "0,3", "n,2"));
}

TEST(PushDownSlices, ThroughEachAxisOfAMatmulButItsDepth) {
  const std::string operands = cube + "  w = input f32[n,4,5]";
  expect_pass(
      push_down_slices, operands, "p = matmul(x, w)" + cut("y", "p", "2,1,3", "1,1,2"),
      cut("a", "x", "2,1,0", "1,1,4") + cut("b", "w", "2,0,3", "1,4,2") + "y = matmul(a, b)");
  // Constant weights could not be packed for a number of columns that varies.
  expect_unchanged(push_down_slices, operands,
                   "p = matmul(x, w)" + cut("y", "p", "0,0,0", "n,2,n"));
}

TEST(PushDownSlices, ComposesThem) {
  expect_pass(push_down_slices, "x = input f32[20]",
              "e = exp(x)  a = slice(e, starts=[1], steps=[2], shape=[9])  t = tanh(a)"
              "  y = slice(t, starts=[2], steps=[3], shape=[2])",
              "c = slice(x, starts=[5], steps=[6], shape=[2])  e = exp(c)  y = tanh(e)");
}

TEST(PushDownSlices, OnlyAlongAxesWhereAllUsersAgree) {
  expect_pass(push_down_slices, cube,
              "e = exp(x)" + cut("a", "e", "0,1,0", "n,1,2") + cut("b", "e", "0,1,2", "n,1,2") +
                  "y = add(a, b)",
              cut("c", "x", "0,1,0", "n,1,4") + "e = exp(c)" + cut("a", "e", "0,0,0", "n,1,2") +
                  cut("b", "e", "0,0,2", "n,1,2") + "y = add(a, b)");
  expect_unchanged(push_down_slices, cube,
                   "e = exp(x)  output \"e\" e" + cut("y", "e", "0,1,0", "n,1,4"));
}

TEST(PushDownSlices, NotWhereThePositionMatters) {
  for (const char* node : {"e = scan_add(x, axis=[2])", "e = concat(x, x, axis=[2])"})
    expect_unchanged(push_down_slices, cube, node + cut("y", "e", "0,0,1", "n,2,2"));
}

TEST(PushDownSlices, NotOneThatRepeatsElements) {
  expect_unchanged(push_down_slices, "x = input f32[2]",
                   "e = exp(x)  y = slice(e, starts=[1], steps=[0], shape=[9])");
}

TEST(SeparateOutputs, CopiesInputsAndRepeats) {
  expect_pass(separate_outputs, "x = input f32[2]  a = neg(x)  output \"a\" a",
              "output \"x\" x  output \"again\" a  y = abs(x)",
              "b = reshape(x, shape=[2])  c = reshape(a, shape=[2])"
              "output \"x\" b  output \"again\" c  y = abs(x)");
}

}  // namespace
}  // namespace trivet::test
