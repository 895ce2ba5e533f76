// Operators that scan, sort and search.
#include "frontend/onnx/ops/standard/families.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

Dim only(const Dims& list, std::string_view what) {
  require(list.size() == 1, "{} must be one number, but is {}", quote(what), list);
  return list[0];
}

template <Op op>
Values cumulative(NodeReader& node) {
  Value x = node.input(0);
  const int64_t axis =
      ops::checked_axis(numbers({only(node.sizes(1, "axis"), "axis")}, "axis")[0], x.rank());
  const bool backward = node.flag("reverse");
  if (backward) x = ops::reverse(x, axis);
  if (node.flag("exclusive")) {
    Dims before(x.rank(), 0);
    Dims after(x.rank(), 0);
    before[axis] = 1;
    after[axis] = -1;
    x = ops::pad(x, before, after, ops::scalar(node.graph(), identity(op, x.dtype())));
  }
  const Value totals = ops::scan(op, x, axis);
  return {backward ? ops::reverse(totals, axis) : totals};
}

template <Op op>
Values arg_extreme(NodeReader& node) {
  const int64_t axis = node.integer("axis").value_or(0);
  const ops::Tie tie = node.flag("select_last_index") ? ops::Tie::Last : ops::Tie::First;
  const Value found = ops::arg_extreme(op, node.input(0), axis, tie);
  return {node.integer("keepdims").value_or(1) != 0 ? found : ops::squeeze(found, {axis})};
}

/// Before opset 13 it ran over `axis` and all after it together.
Values hardmax(NodeReader& node) {
  const Value x = node.input(0);
  if (node.opset() >= 13) return {ops::hardmax(x, node.integer("axis").value_or(-1))};
  const int64_t first = ops::checked_axis(node.integer("axis").value_or(1), x.rank());
  return {ops::reshape(ops::hardmax(ops::flatten(x, first), 1), x.shape())};
}

Values top_k(NodeReader& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis").value_or(-1);
  const Dim k = node.opset() < 10 ? required(node.integer("k"), "k")
                                  : only(node.sizes(1, "K", ops::Sign::NotNegative), "K");
  const bool largest = node.integer("largest").value_or(1) != 0;
  node.ignore("sorted");  // Without it, any order will do.
  const Value positions =
      ops::argsort(x, axis, largest ? ops::Order::Descending : ops::Order::Ascending, k);
  return {ops::gather_elements(x, positions, axis), positions};
}

}  // namespace

const OperatorTable ordering_operators{
    {"ArgMax", arg_extreme<Op::Max>},
    {"ArgMin", arg_extreme<Op::Min>},
    {"CumProd", cumulative<Op::Mul>},
    {"CumSum", cumulative<Op::Add>},
    {"Hardmax", hardmax},
    {"TopK", top_k},
};

}  // namespace trivet::onnx
