// The example of CONTRIBUTING.md.
#include "compiler/expect_pass.h"
#include "ir/primitives/primitives.h"

namespace trivet::test {
namespace {

Graph merge_abs(const Graph& graph) {
  return rewrite(graph, [](Graph& /*out*/, const Node& node, const Values& operands) {
    const bool repeats = elementwise_op(node) == Op::Abs && elementwise_op(*operands[0]) == Op::Abs;
    return repeats ? operands[0] : Value();
  });
}

TEST(MergeAbs, LeavesOne) {
  expect_pass(merge_abs, "x = input f32[n]", "a = abs(x)  y = abs(a)", "y = abs(x)");
}

}  // namespace
}  // namespace trivet::test
