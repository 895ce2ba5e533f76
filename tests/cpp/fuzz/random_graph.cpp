#include "fuzz/random_graph.h"

#include "fuzz/grower.h"
#include "ir/graph/rewrite.h"

namespace trivet::test {

RandomGraph random_graph(uint64_t seed) {
  Random random(seed);
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  const Dims symbols = random.pick<Dims>({{}, {n}, {n, m}});
  RandomGraph made;
  const auto add_point = [&](const Dims& values, bool may_stretch) {
    Bindings& point = made.points.emplace_back();
    for (size_t i = 0; i < symbols.size(); ++i) {
      point.emplace_back(symbols[i], values[i]);
      point.emplace_back(or_one(symbols[i]), may_stretch && random.one_in(2) ? 1 : values[i]);
    }
  };
  add_point({random.pick<int64_t>({9, 17}), 5}, false);
  Bindings largest = made.points[0];
  if (!symbols.empty()) {
    add_point({0, random.between(0, 2)}, true);
    add_point({1, random.between(1, 4)}, true);
    add_point({random.between(2, 8), random.between(0, 4)}, true);
    made.graph.input("sizes", {DType::Bool, symbols});  // In case that no other input has them.
  }

  Grower grower(made.graph, random.between(0, max_dim), symbols, largest);
  grower.grow(random.between(3, 10));
  const std::vector<int> uses = count_uses(made.graph);
  for (const Term& term : grower.terms()) {
    const bool is_last = &term == &grower.terms().back();
    if (!is_last && uses[term.value->id] > 0 && !random.one_in(10)) continue;
    made.graph.output(fmt::format("y{}", made.errors.size()), term.value);
    made.errors.push_back(term.error);
  }
  made.graph = remove_dead_nodes(made.graph);
  return made;
}

std::vector<Tensor> random_inputs(const Graph& graph, const Bindings& sizes, Random& random) {
  std::vector<Tensor> inputs;
  for (const auto& [name, value] : graph.inputs()) {
    inputs.push_back(whole_numbers(value.dtype(), shape_at(value.shape(), sizes), random));
  }
  return inputs;
}

}  // namespace trivet::test
