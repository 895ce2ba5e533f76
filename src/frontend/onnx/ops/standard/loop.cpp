// A Loop becomes a loop of the IR where it can. What changes a rank or a sequence's length cannot
// be inside one, and is written out.
#include <algorithm>

#include "frontend/onnx/ops/standard/control.h"
#include "frontend/onnx/scope.h"
#include "frontend/unbound.h"
#include "ir/graph/dim_error.h"
#include "ir/reference/known.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

constexpr int64_t max_unrolled = 4096;

/// The body gives its state other ranks than it was given.
struct RankChange : ModelError {
  using ModelError::ModelError;
};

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

/// `count`, or 0 if `condition` is false.
Dim unless_false(const Dim& count, Value condition) {
  return min(count, ops::read_size(ops::cast(condition, DType::Bool)) * max_dim);
}

/// Makes constants of the state's counters, or each condition would be traced through all earlier
/// iterations. `counters` are the positions that have held a known number so far.
void settle_counters(Items& state, std::vector<int64_t>& counters) {
  std::erase_if(counters, [&](int64_t i) {
    if (state[i].kind != Item::Kind::Tensor || product(state[i].tensor().shape()) != 1) return true;
    const std::optional<Tensor> value = ops::known_value(state[i].tensor());
    if (value) state[i] = ops::constant(state[i].tensor().graph(), *value);
    return !value;
  });
}

Items unrolled(NodeReader& node, Dim count, Items state) {
  std::vector<Values> rows(std::max<int64_t>(node.output_count() - std::ssize(state), 0));
  ops::Region in_place(node.graph());
  std::vector<int64_t> counters = axis_range(0, std::ssize(state));
  for (int64_t i = 0; i < numbers({count}, "M and cond")[0]; ++i) {
    require(i < max_unrolled, "it must be written out, but has more than {} iterations", i);
    const Items results = run_iteration(node, in_place, i, state);
    require(results.size() > state.size() + rows.size(), "its body has too few outputs");
    std::copy_n(results.begin() + 1, state.size(), state.begin());
    settle_counters(state, counters);
    for (size_t k = 0; k < rows.size(); ++k) {
      rows[k].push_back(ops::unsqueeze(results[1 + state.size() + k].tensor(), {0}));
    }
    if (count != i + 1) count = unless_false(count, results[0].tensor());
  }
  for (const Values& parts : rows) {
    require(!parts.empty(), "it is written out for no iterations, so its rows have no type");
    state.emplace_back(ops::concat(parts, 0));
  }
  return state;
}

/// `count` iterations, numbered from `first`.
Values rolled(NodeReader& node, int64_t first, const Dim& count, const Values& state) {
  const auto body = [&](ops::Region& region, const Dim& number, const Values& carried) {
    const Items results = run_iteration(node, region, first + number, items_of(carried));
    const Values next = tensors_of(results, 1, 1 + carried.size());
    for (size_t i = 0; i < next.size(); ++i) {
      require<RankChange>(next[i].rank() == carried[i].rank(),
                          "a carried value goes in as {} and comes out as {}", carried[i].type(),
                          next[i].type());
    }
    return ops::Iteration{next, tensors_of(results, 1 + carried.size(), results.size()),
                          results[0].tensor()};
  };
  return ops::loop(node.graph(), count, state, body);
}

/// For a sum that starts as a scalar 0, and has its true rank after one iteration.
Values peeled(NodeReader& node, const Dim& count, const Items& state) {
  node.graph().check({count - 1, "with no iterations, a result would have another rank"});
  ops::Region in_place(node.graph());
  const Items first = run_iteration(node, in_place, 0, state);
  const Dim rest = unless_false(count == max_dim ? count : count - 1, first[0].tensor());
  Values results = rolled(node, 1, rest, tensors_of(first, 1, 1 + state.size()));
  for (size_t i = state.size(); i < results.size(); ++i) {
    results[i] = ops::concat({ops::unsqueeze(first[1 + i].tensor(), {0}), results[i]}, 0);
  }
  return results;
}

}  // namespace

// The body's condition counts even where the node has none, as it does in ONNX Runtime.
Items convert_loop(NodeReader& node) {
  node.subgraph("body");
  const Value trips = node.optional_input(0);
  Dim count = trips ? ops::read_count(trips) : max_dim;
  if (const Value condition = node.optional_input(1)) count = unless_false(count, condition);
  Items state = node.items(2);
  const auto is_tensor = [](const Item& item) { return item.kind == Item::Kind::Tensor; };
  if (!std::ranges::all_of(state, is_tensor)) return unrolled(node, count, state);
  if (count == 0 && node.output_count() <= std::ssize(state)) return state;
  try {
    return items_of(rolled(node, 0, count, tensors_of(state, 0, state.size())));
  } catch (const RankChange&) {
    return count == 1 ? unrolled(node, count, state) : items_of(peeled(node, count, state));
  } catch (const UnboundError& error) {
    // Where no input is to blame, the iteration's number is, as when it picks from a sequence.
    if (!error.inputs.empty() || !error.sizes.empty()) throw;
    return unrolled(node, count, state);
  } catch (const DimError& error) {
    // A body that cannot run is no fault, unless it has to.
    if (count.is_constant() || node.output_count() > std::ssize(state)) throw;
    node.graph().check({-count, error.what()});
    return state;
  }
}

}  // namespace trivet::onnx
