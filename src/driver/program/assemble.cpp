#include "driver/program/assemble.h"

#include <algorithm>
#include <ranges>

#include "driver/program/graph_code.h"
#include "format/random_key.h"
#include "ir/primitives/builder.h"

namespace trivet {
namespace {

/// For each node, the length of the shortest table that it indexes, itself or through views and
/// casts; 0 if there is none. Sample inputs stay below it.
std::vector<int64_t> index_limits(const Graph& graph) {
  std::vector<int64_t> limits(graph.nodes().size());
  const auto limit = [&](Value x, int64_t length) {
    int64_t& known = limits[x->id];
    if (length > 0 && (known == 0 || length < known)) known = length;
  };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.role == Role::Leaf) continue;
    if (node.operands.size() == 1 &&
        (node.role == Role::View || node.is(prim::cast(node.definition->type.dtype)))) {
      limit(node.operands[0], limits[node.id]);
    }
    expr::walk(node.definition->body, [&](const ExprNode& e) {
      if (e.kind != ExprNode::Kind::Lookup) return;
      expr::walk(e.args[0], [&](const ExprNode& position) {
        if (position.kind != ExprNode::Kind::Load) return;
        limit(node.operands[position.operand], std::max<int64_t>(e.extents[0].range().min, 1));
      });
    });
  }
  return limits;
}

Port port(const NamedValue& named, BufferRegister buffer, Program& program, DimCode& size) {
  const auto& [name, value] = named;
  for (const Dim& length : value.shape()) {
    const DimRegister slot = size(length);
    if (slot >= program.symbol_count && !length.is_constant())
      program.sizes[slot].name = to_text(length);
  }
  return {name, value.dtype(), size(value.shape()), buffer};
}

}  // namespace

Assembly assemble(const Scheduled& scheduled) {
  const Graph& graph = scheduled.graph;
  Assembly assembly;
  Program& program = assembly.program;
  program.operators = graph.origin.operators;
  program.frozen_inputs = graph.origin.frozen_inputs;
  for (const GroupKernel& kernel : scheduled.kernels) program.kernels.push_back(kernel.kernel.name);

  DimCode size(program, graph);
  GraphCode code({assembly, size, scheduled.kernels}, graph, scheduled);
  const std::vector<int64_t> limits = index_limits(graph);
  for (const NamedValue& input : graph.inputs()) {
    program.inputs.push_back(port(input, code.buffer_of(input.value), program, size));
    program.buffers[program.inputs.back().buffer].kind = Buffer::Kind::Input;
    if (is_integer(input.value.dtype()))
      program.inputs.back().index_limit = limits[input.value->id];
  }
  const auto key = std::ranges::find(program.inputs, random_key_name, &Port::name);
  if (key != program.inputs.end()) std::rotate(key, key + 1, program.inputs.end());
  code.emit();
  for (const NamedValue& output : graph.outputs()) {
    program.outputs.push_back(port(output, code.buffer_of(output.value), program, size));
    program.buffers[program.outputs.back().buffer].kind = Buffer::Kind::Output;
  }
  return assembly;
}

}  // namespace trivet
