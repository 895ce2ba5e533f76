// Scan, and what the operators with subgraphs share.
#include "frontend/onnx/ops/standard/control.h"

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/scope.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// An attribute with an entry for each of `count` values, all 0 by default.
Integers per_value(NodeReader& node, std::string_view name, size_t count) {
  Integers values = node.integers(name).value_or(Integers(count));
  require(values.size() == count, "{} has {} entries, where {} are needed", name, values.size(),
          count);
  return values;
}

/// The inputs of a Scan, and how it walks each of those that it scans.
struct Scanned {
  Values state;
  Values inputs;
  Integers axes;
  Integers backward;
};

Scanned split_inputs(NodeReader& node, size_t first) {
  const Items items = node.items(first);
  const int64_t count = required(node.integer("num_scan_inputs"), "num_scan_inputs");
  require(count >= 1 && count <= std::ssize(items), "num_scan_inputs is {}, of {} inputs", count,
          items.size());
  return {tensors_of(items, 0, items.size() - count),
          tensors_of(items, items.size() - count, items.size()), Integers(count)};
}

Values scan_rows(Scope& scope, const GraphProto& proto, const Scanned& scanned) {
  const Dim length =
      scanned.inputs[0].dim(ops::checked_axis(scanned.axes[0], scanned.inputs[0].rank()));
  for (size_t i = 1; i < scanned.inputs.size(); ++i) {
    const Dim other =
        scanned.inputs[i].dim(ops::checked_axis(scanned.axes[i], scanned.inputs[i].rank()));
    scope.graph().check_equal(length, other, "the scanned inputs have lengths {} and {}",
                              {length, other});
  }
  const auto body = [&](ops::Region& region, const Dim& step, const Values& carried) {
    Items arguments = items_of(carried);
    for (size_t i = 0; i < scanned.inputs.size(); ++i) {
      arguments.emplace_back(ops::row_of(region.capture(scanned.inputs[i]), scanned.axes[i],
                                         scanned.backward[i] != 0 ? length - 1 - step : step));
    }
    const Items results = scope.run(proto, arguments, region, {step});
    require(results.size() >= carried.size(), "its body has {} outputs, but needs at least {}",
            results.size(), carried.size());
    return ops::Iteration{tensors_of(results, 0, carried.size()),
                          tensors_of(results, carried.size(), results.size())};
  };
  return ops::loop(scope.graph(), length, scanned.state, body);
}

/// Opset 8's form, in which every input and output has a batch axis first.
Values batched_scan(NodeReader& node) {
  const Value lengths = node.optional_input(0);
  Scanned all = split_inputs(node, 1);
  all.backward = per_value(node, "directions", all.inputs.size());
  const GraphProto& proto = node.subgraph("body");
  require(all.inputs[0].rank() >= 2, "{} has no batch and sequence axes", all.inputs[0].type());
  const Dim longest = all.inputs[0].dim(1);
  const auto body = [&](ops::Region& region, const Dim& item, const Values&) {
    const Dim length =
        lengths ? ops::read_size(ops::row_of(region.capture(lengths), 0, item)) : longest;
    Scanned one = all;
    for (Value& x : one.state) x = ops::row_of(region.capture(x), 0, item);
    for (Value& x : one.inputs)
      x = ops::narrow(ops::row_of(region.capture(x), 0, item), 0, 0, length);
    Scope scope(node.scope(), region, {item});
    Values rows = scan_rows(scope, proto, one);
    for (size_t i = one.state.size(); i < rows.size(); ++i) {
      const Dims none(rows[i].rank(), 0);
      rows[i] = ops::pad(rows[i], none, join({longest - length}, part(none, 1)),
                         ops::scalar_like(rows[i], 0));
    }
    return ops::Iteration{{}, rows};
  };
  return ops::loop(node.graph(), all.inputs[0].dim(0), {}, body);
}

Items scan(NodeReader& node) {
  if (node.opset() < 9) return items_of(batched_scan(node));
  Scanned scanned = split_inputs(node, 0);
  scanned.axes = per_value(node, "scan_input_axes", scanned.inputs.size());
  scanned.backward = per_value(node, "scan_input_directions", scanned.inputs.size());
  Values results = scan_rows(node.scope(), node.subgraph("body"), scanned);
  const size_t count = results.size() - scanned.state.size();
  const Integers axes = per_value(node, "scan_output_axes", count);
  const Integers backward = per_value(node, "scan_output_directions", count);
  for (size_t i = 0; i < count; ++i) {
    Value& rows = results[scanned.state.size() + i];
    if (backward[i] != 0) rows = ops::slice_clamped(rows, 0, -1, -2 * max_dim, -1);
    ops::Axes order = axis_range(1, rows.rank());
    order.insert(order.begin() + ops::checked_axis(axes[i], rows.rank()), 0);
    rows = ops::transpose(rows, order);
  }
  return items_of(results);
}

}  // namespace

Items items_of(const Values& tensors) { return {tensors.begin(), tensors.end()}; }

Values tensors_of(const Items& items, size_t begin, size_t end) {
  Values tensors;
  for (size_t i = begin; i < end; ++i) tensors.push_back(items[i].tensor());
  return tensors;
}

const OperatorTable control_operators{
    {"If", {convert_if, "The branches' results have equal ranks, unless the condition is known."}},
    {"Loop",
     {convert_loop,
      "A carried value keeps its rank after the first iteration. A loop that carries a sequence is "
      "written out, for a constant 1 to 4,096 iterations."}},
    {"Scan", scan},
};

}  // namespace trivet::onnx
