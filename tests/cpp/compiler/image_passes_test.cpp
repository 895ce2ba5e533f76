// The passes around convolutions and pools.
#include "compiler/expect_pass.h"
#include "passes/canonicalize/choose_layouts.h"
#include "passes/canonicalize/fold_pads.h"
#include "passes/canonicalize/simplify.h"
#include "passes/canonicalize/undo_lowering.h"
#include "passes/optimize/hoist_epilogues.h"
#include "passes/optimize/move_pools.h"
#include "passes/optimize/push_down_slices.h"
#include "schedule/concat_in_place.h"

namespace trivet::test {
namespace {

/// A channels-last image, and the same as [batch, channels, width].
const std::string image = R"(
  x = input f32[n,5,3]
  last = pool_max(x, size=[2], strides=[1], dilations=[1], before=[0], after=[0])
  first = transpose(last, order=[0,2,1]))";

TEST(ChooseLayouts, SinksTransposesAndPermutesAttributes) {
  const std::string back = "  y = transpose(r, order=[0,2,1])";
  const PassFunction pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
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
  const PassFunction pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
  expect_pass(pass, image + " wide = reshape(last, shape=[n,6,2])",
              "t = transpose(wide, order=[0,2,1])  y = exp(t)",
              "e = exp(wide)  y = transpose(e, order=[0,2,1])");
}

TEST(ChooseLayouts, ShufflesChannelsWhileTheyAreLast) {
  const PassFunction pass = [](const Graph& graph) { return simplify(choose_layouts(graph)); };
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

TEST(PushDownSlices, TheStrideOfAWindowOfOneTap) {
  expect_pass(
      push_down_slices, line,
      slide("a = pool_max(x", 3, 1, 1, 1) + "e = exp(a)" + slide("y = conv(e, square", 1, 2),
      slide("a = pool_max(x", 3, 2, 1, 1) + "e = exp(a)" + slide("y = conv(e, square", 1));
}

TEST(MovePools, ToTheSideWhereLessIsComputed) {
  expect_pass(move_pools, line, slide("c = conv(x, square", 1) + slide("y = pool_add(c", 2, 2),
              "h = constant f32[] {0.5}  hs = broadcast(h, shape=[n,6,2])  s = mul(x, hs)" +
                  slide("p = pool_add(s", 2, 2) + slide("c = conv(p, square", 1) +
                  "t = constant f32[] {2}  ts = broadcast(t, shape=[n,3,2])  y = mul(c, ts)");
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

TEST(ConcatInPlace, NestsOneThatGrowsAndCopiesAnInput) {
  expect_pass(
      concat_in_place, branches,
      "i = concat(x, a, axis=[2])  e = exp(i)  output \"e\" e  y = concat(x, a, b, axis=[2])",
      "c = reshape(x, shape=[n,6,2])  i = concat(c, a, axis=[2], in_place=[])"
      "e = exp(i)  output \"e\" e  y = concat(i, b, axis=[2], in_place=[])");
}

TEST(ConcatInPlace, LeavesWhatNoAnchorMakes) {
  expect_unchanged(concat_in_place, cube, "e = neg(x)  y = concat(x, e, axis=[1])");
}

TEST(UndoLowering, GivesAttentionFloat32Values) {
  expect_pass(undo_lowering, "s = input f32[1,2,3]  v = input f16[1,3,4]", "y = attention(s, v)",
              "w = to_f32(v)  y = attention(s, w)");
}

TEST(UndoLowering, TrustsNoMarkOnAConcat) {
  expect_pass(undo_lowering, cube, "e = neg(x)  y = concat(x, e, axis=[1], in_place=[])",
              "e = neg(x)  y = concat(x, e, axis=[1])");
}

}  // namespace
}  // namespace trivet::test
