#include "driver/program/assemble.h"

#include <algorithm>
#include <ranges>

#include "driver/program/graph_code.h"
#include "format/random_key.h"
#include "ir/graph/states.h"
#include "ir/primitives/builder.h"
#include "ir/primitives/ordering.h"
#include "schedule/update_in_place.h"
#include "support/memory.h"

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

Update update_of(const Values& in_place) {
  if (in_place.empty()) return Update::Replace;
  const auto is_scattered = [](Value x) { return is_scatter(*x); };
  return std::ranges::any_of(in_place, is_scattered) ? Update::Overwrite : Update::Append;
}

void add_state(const Graph& graph, const StatePair& state, const GraphCode& code,
               const GraphCode::Shared& shared) {
  Program& program = shared.program;
  const auto port_of = [&](const std::string& name, Value x) {
    return port({name, x}, code.buffer_of(x), program, shared.size);
  };
  const Values in_place = updates_in_place(graph, state);
  StateSlot slot{update_of(in_place), port_of(state.input, graph.find_input(state.input)),
                 port_of(state.output, graph.find_output(state.output)),
                 shared.size(state.first_shape)};
  // An update in place may see the same elements in another shape.
  if (!in_place.empty() && !paged_axis(in_place, state)) slot.next.shape = slot.now.shape;
  program.buffers[slot.next.buffer].kind = Buffer::Kind::State;
  if (state.first) {
    slot.first = program.buffers.size();
    program.buffers.push_back(shared.weights.add(*state.first));
  }
  program.states.push_back(std::move(slot));
}

}  // namespace

Buffer WeightLayout::add(const Constant& constant) {
  const int64_t size = constant.bytes();
  Buffer buffer{Buffer::Kind::Weight, round_up(bytes, cache_line), size, constant.dtype(),
                constant.shape()};
  for (const auto& [offset, earlier] : std::span(weights).first(shared)) {
    if (!earlier.is_same_as(constant)) continue;
    buffer.offset = offset;
    return buffer;
  }
  weights.emplace_back(buffer.offset, constant);
  bytes = buffer.offset + size;
  return buffer;
}

Program assemble(const Scheduled& scheduled, WeightLayout& weights) {
  const Graph& graph = scheduled.graph;
  weights.shared = weights.weights.size();
  Program program;
  program.operators = graph.origin.operators;
  program.frozen_inputs = graph.origin.frozen_inputs;
  for (const GroupKernel& kernel : scheduled.kernels) program.kernels.push_back(kernel.kernel.name);

  DimCode size(program, graph);
  const GraphCode::Shared shared{program, weights, size, scheduled.kernels};
  GraphCode code(shared, graph, scheduled);
  const std::vector<int64_t> limits = index_limits(graph);
  for (const NamedValue& input : graph.inputs()) {
    if (is_state_input(graph, input.name)) {
      program.buffers[code.buffer_of(input.value)].kind = Buffer::Kind::State;
      continue;
    }
    program.inputs.push_back(port(input, code.buffer_of(input.value), program, size));
    program.buffers[program.inputs.back().buffer].kind = Buffer::Kind::Input;
    if (is_integer(input.value.dtype()))
      program.inputs.back().index_limit = limits[input.value->id];
  }
  const auto key = std::ranges::find(program.inputs, random_key_name, &Port::name);
  if (key != program.inputs.end()) std::rotate(key, key + 1, program.inputs.end());
  code.emit();
  for (const NamedValue& output : graph.outputs()) {
    if (is_state_output(graph, output.name)) continue;
    program.outputs.push_back(port(output, code.buffer_of(output.value), program, size));
    program.buffers[program.outputs.back().buffer].kind = Buffer::Kind::Output;
  }
  for (const StatePair& state : graph.origin.states) add_state(graph, state, code, shared);
  return program;
}

}  // namespace trivet
