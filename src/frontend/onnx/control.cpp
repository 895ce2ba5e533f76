// Operators with subgraphs.
#include <algorithm>

#include "frontend/onnx/operators.h"
#include "frontend/onnx/scope.h"
#include "ops/math.h"
#include "ops/shaping.h"

namespace trivet::onnx {
namespace {

constexpr int64_t max_unrolled = 4096;

Items items_of(const Values& tensors) { return {tensors.begin(), tensors.end()}; }

Values tensors_of(const Items& items, size_t begin, size_t end) {
  Values tensors;
  for (size_t i = begin; i < end; ++i) tensors.push_back(items[i].tensor());
  return tensors;
}

/// What the two branches of an If must agree on.
std::string outline(const Items& items) {
  std::vector<std::string> parts;
  for (const Item& item : items) {
    std::vector<std::string> ranks;
    for (const Value x : item.tensors) ranks.push_back(fmt::format("rank {}", x.rank()));
    const std::string joined = fmt::to_string(fmt::join(ranks, ", "));
    parts.push_back(item.kind == Item::Kind::Sequence ? "[" + joined + "]" : joined);
  }
  return fmt::format("({})", fmt::join(parts, "; "));
}

Items branch(NodeReader& node) {
  const Value condition = node.input(0);
  std::optional<Items> results;
  const auto side = [&](std::string_view name) {
    return [&, &body = node.subgraph(name)](ops::Region& region) {
      const Items items = node.scope().run(body, {}, region);
      if (results && outline(*results) != outline(items)) {
        throw Unknown(fmt::format("its branches give {} and {}, so its condition must be known "
                                  "when compiling",
                                  outline(*results), outline(items)),
                      {}, condition);
      }
      results = items;
      Values flat;
      for (const Item& item : items)
        flat.insert(flat.end(), item.tensors.begin(), item.tensors.end());
      return flat;
    };
  };
  const Values flat = ops::branch(condition, side("then_branch"), side("else_branch"));
  auto next = flat.begin();
  Items items = required(results, "then_branch");
  for (Item& item : items) {
    for (Value& tensor : item.tensors) tensor = *next++;
  }
  return items;
}

/// One iteration of a Loop. Gives the condition, the state and the rows.
Items run_iteration(NodeReader& node, ops::Region& region, const Dim& number, const Items& state) {
  Graph& graph = region.graph();
  // An iteration runs only if its condition is true.
  Value condition = ops::scalar(graph, make_integer(DType::Bool, 1));
  if (const Value first = node.optional_input(1)) {
    condition = ops::reshape(condition, Dims(first.rank(), 1));
  }
  Items arguments{ops::sizes(graph, {number}, {}), condition};
  arguments.insert(arguments.end(), state.begin(), state.end());
  Items results = node.scope().run(node.subgraph("body"), arguments, region, {number});
  require(results.size() > state.size(), "its body has {} outputs, but needs at least {}",
          results.size(), 1 + state.size());
  return results;
}

bool is_true(Value condition) {
  const Dim known = ops::read_size(condition);
  if (known.is_constant()) return known != 0;
  throw Unknown(
      "it carries a sequence or an optional, so its condition must be known when compiling",
      {known});
}

/// A sequence's length is static, so a loop that carries one is written out.
Items unrolled_loop(NodeReader& node, const Dim& count, Items state) {
  const int64_t most = numbers({count}, "M")[0];
  std::vector<Values> rows(std::max<int64_t>(node.output_count() - std::ssize(state), 0));
  ops::Region in_place(node.graph());
  for (int64_t i = 0; i < most; ++i) {
    require(i < max_unrolled, "it carries a sequence or an optional for more than {} iterations",
            i);
    const Items results = run_iteration(node, in_place, i, state);
    require(results.size() > state.size() + rows.size(), "its body has too few outputs");
    std::copy_n(results.begin() + 1, state.size(), state.begin());
    for (size_t k = 0; k < rows.size(); ++k) {
      rows[k].push_back(ops::unsqueeze(results[1 + state.size() + k].tensor(), {0}));
    }
    if (!is_true(results[0].tensor())) break;
  }
  for (const Values& parts : rows) state.emplace_back(ops::concat(parts, 0));
  return state;
}

/// The body's condition counts even where the node has none, as it does in ONNX Runtime.
Items loop(NodeReader& node) {
  node.subgraph("body");
  const Value trips = node.optional_input(0);
  Dim count = trips ? ops::read_count(trips) : max_size;
  if (const Value condition = node.optional_input(1)) {
    count = min(count, ops::read_size(ops::cast(condition, DType::Bool)) * max_size);
  }
  const Items state = node.items(2);
  const auto is_tensor = [](const Item& item) { return item.kind == Item::Kind::Tensor; };
  if (!std::ranges::all_of(state, is_tensor)) return unrolled_loop(node, count, state);
  const auto body = [&](ops::Region& region, const Dim& number, const Values& carried) {
    const Items results = run_iteration(node, region, number, items_of(carried));
    return ops::Iteration{tensors_of(results, 1, 1 + carried.size()),
                          tensors_of(results, 1 + carried.size(), results.size()),
                          results[0].tensor()};
  };
  return items_of(ops::loop(node.graph(), count, tensors_of(state, 0, state.size()), body));
}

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
      scanned.inputs[0].size(ops::checked_axis(scanned.axes[0], scanned.inputs[0].rank()));
  for (size_t i = 1; i < scanned.inputs.size(); ++i) {
    const Dim other =
        scanned.inputs[i].size(ops::checked_axis(scanned.axes[i], scanned.inputs[i].rank()));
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
  const Dim longest = all.inputs[0].size(1);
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
  return ops::loop(node.graph(), all.inputs[0].size(0), {}, body);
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
    if (backward[i] != 0) rows = ops::slice_clamped(rows, 0, -1, -2 * max_size, -1);
    ops::Axes order = ops::axis_range(1, rows.rank());
    order.insert(order.begin() + ops::checked_axis(axes[i], rows.rank()), 0);
    rows = ops::transpose(rows, order);
  }
  return items_of(results);
}

}  // namespace

const OperatorTable control_operators{
    {"If", {branch, "The branches' results have equal ranks, unless the condition is known."}},
    {"Loop",
     {loop,
      "A carried value keeps its rank. With a carried sequence, the iterations are constant in "
      "number, and at most 4,096."}},
    {"Scan", scan},
};

}  // namespace trivet::onnx
