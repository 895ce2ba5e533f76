#include "frontend/state_option.h"

#include <algorithm>

#include "ir/graph/states.h"
#include "support/coerce.h"

namespace trivet {
namespace {

/// The output that a pair of the option gives to `input`, if it applies.
std::optional<std::string> output_for(const std::string& input,
                                      const std::pair<const std::string, std::string>& pair) {
  auto [from, to] = std::pair<std::string, std::string>(pair);
  if (input == from) return to;
  const size_t star = from.find('*');
  if (star == std::string::npos || to.find('*') == std::string::npos) return std::nullopt;
  if (input.size() + 1 < from.size() || !input.starts_with(from.substr(0, star)) ||
      !input.ends_with(from.substr(star + 1)))
    return std::nullopt;
  return to.replace(to.find('*'), 1, input.substr(star, input.size() + 1 - from.size()));
}

std::string names_of(const std::vector<NamedValue>& values) {
  std::vector<std::string> names;
  for (const NamedValue& value : values) names.push_back(value.name);
  return list_names(names);
}

void add_state(Graph& graph, const NamedValue& input, const std::string& output,
               const NamedTensors& params) {
  require<InputError>(static_cast<bool>(graph.find_output(output)),
                      "state names {}, which is not among the model's outputs: {}", quote(output),
                      names_of(graph.outputs()));
  require<InputError>(!is_state_input(graph, input.name) && !is_state_output(graph, output),
                      "state pairs {} or {} twice", quote(input.name), quote(output));
  graph.origin.states.push_back({input.name, output});
  if (!params.contains(input.name)) return;
  try {
    graph.origin.states.back().first = Constant(coerce(params.at(input.name), input.value.dtype()));
  } catch (const InputError& error) {
    fail<InputError>("params cannot be the first value of the state {}, which is {}: {}",
                     quote(input.name), input.value.type(), error.what());
  }
}

}  // namespace

Graph import_with_state(const CompileOptions& options,
                        const std::function<Graph(const CompileOptions&)>& import) {
  if (options.state.empty()) return import(options);
  CompileOptions plain = options;
  std::erase_if(plain.params, [&](const auto& param) {
    return std::ranges::any_of(
        options.state, [&](const auto& pair) { return output_for(param.first, pair).has_value(); });
  });
  Graph graph = import(plain);
  for (const auto& pair : options.state) {
    const size_t before = graph.origin.states.size();
    for (const NamedValue& input : graph.inputs()) {
      if (const auto output = output_for(input.name, pair))
        add_state(graph, input, *output, options.params);
    }
    require<InputError>(graph.origin.states.size() > before,
                        "state names {}, which is not among the model's inputs: {}",
                        quote(pair.first), names_of(graph.inputs()));
  }
  for (const auto& [name, tensor] : options.params) {
    require<InputError>(plain.params.contains(name) || is_state_input(graph, name),
                        "params names {}, which is not among the model's inputs", quote(name));
  }
  return graph;
}

}  // namespace trivet
