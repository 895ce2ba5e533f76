#include "ir/graph/states.h"

#include <algorithm>

#include "ir/expr/shape.h"

namespace trivet {
namespace {

/// The named dims of the inputs that callers give.
Dims given_dims(const Graph& graph) {
  Dims dims;
  for (const auto& [name, input] : graph.inputs()) {
    if (is_state_input(graph, name)) continue;
    for (const Dim& size : input.shape()) {
      if (!size.is_constant() && std::ranges::count(dims, size) == 0) dims.push_back(size);
    }
  }
  return dims;
}

/// Exporters often give the batch of a state a name of its own.
bool must_equal(const Graph& graph, const Dim& size, const Dim& next, const Dim& given) {
  const auto says_so = [&](const DimCheck& check) {
    return check.rule.condition == equality(size, given);
  };
  return (next != size && substitute(next, {{size, given}}) == given) ||
         std::ranges::any_of(graph.checks(), says_so);
}

/// Whether the checks let `size` be `value`, where the given dims are small and unrelated numbers.
bool can_be(const Graph& graph, const Dim& size, const Dim& value, const Dims& given) {
  Bindings numbers;
  for (const Dim& other : given) numbers.emplace_back(other, 7 + 4 * std::ssize(numbers));
  numbers.emplace_back(size, substitute(value, numbers));
  return std::ranges::none_of(graph.checks(), [&](const DimCheck& check) {
    return dim_names({check.rule.condition}).contains(size.atom()->name) &&
           proves_le(substitute(check.rule.condition, numbers), -1);
  });
}

Dim first_size(const Graph& graph, const StatePair& state, const Dim& size, const Dim& next,
               const Dims& given) {
  const std::string& name = size.atom()->name;
  if (graph.origin.first_sizes.contains(name)) return graph.origin.first_sizes.at(name);
  for (const Dim& other : given) {
    if (must_equal(graph, size, next, other)) return other;
  }
  // One that is broadcast with another neither equals that, nor can be empty.
  for (const Dim& other : next.is_constant() ? Dims{next} : given) {
    if (!can_be(graph, size, 0, given) && can_be(graph, size, other, given) &&
        !can_be(graph, size, other + 1, given))
      return other;
  }
  require<InputError>(next != size,
                      "nothing decides the size {} of the state {}: give it a value in dims, or "
                      "give the state its first value in params",
                      quote(name), quote(state.input));
  return 0;
}

void settle(Graph& graph, StatePair& state, const Dims& given) {
  const Value now = graph.find_input(state.input);
  const Value next = graph.find_output(state.output);
  require<InputError>(now && next, "the state {} needs that input, and the output {}",
                      quote(state.input), quote(state.output));
  const auto fit = [&](const TensorType& type, const std::string& what) {
    const auto may_be = [](const Dim& a, const Dim& b) {
      return a == b || !a.is_constant() || !b.is_constant();
    };
    require<InputError>(
        type.dtype == now.dtype() && std::ranges::equal(type.shape, now.shape(), may_be),
        "the state {} is {}, but {} is {}", quote(state.input), now.type(), what, type);
  };
  fit(next.type(), "the output " + quote(state.output));
  if (state.first) fit({state.first->dtype(), to_dims(state.first->shape())}, "its first value");
  state.first_shape = state.first ? to_dims(state.first->shape()) : now.shape();
  graph.set_source({state.input, "state"});
  for (int64_t axis = 0; axis < now.rank(); ++axis) {
    const Dim& size = now.dim(axis);
    if (size.is_constant() || std::ranges::count(given, size) > 0) {
      require<InputError>(!proves_le(equality(size, next.dim(axis)), -1),
                          "the state {} is {}, but the output {} is {}", quote(state.input),
                          now.type(), quote(state.output), next.type());
      graph.check_equal(size, next.dim(axis), "an axis of {} cannot have {} in the next run",
                        {size, next.dim(axis)});
    } else if (!state.first) {
      state.first_shape[axis] = first_size(graph, state, size, next.dim(axis), given);
    }
  }
}

}  // namespace

bool is_state_input(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.origin.states, name, &StatePair::input) > 0;
}

bool is_state_output(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.origin.states, name, &StatePair::output) > 0;
}

void settle_states(Graph& graph) {
  const Dims given = given_dims(graph);
  for (StatePair& state : graph.origin.states) settle(graph, state, given);
}

}  // namespace trivet
