#include "schedule/separate_outputs.h"

#include <set>

#include "ir/graph/rewrite.h"
#include "ir/primitives/primitives.h"

namespace trivet {

Graph separate_outputs(const Graph& graph) {
  Graph out = remove_dead_nodes(graph);
  std::set<size_t> taken;
  for (size_t i = 0; i < out.outputs().size(); ++i) {
    const Value value = out.outputs()[i].value;
    if (value->role != Role::Leaf && taken.insert(value->id).second) continue;
    out.set_source(value->source);
    out.replace_output(i, out.add(prim::reshape, {value}, attr::Shape{value.shape()}));
  }
  return out;
}

}  // namespace trivet
