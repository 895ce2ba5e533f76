#include "driver/assemble.h"

#include <algorithm>
#include <ranges>

#include "driver/size_code.h"
#include "ops/ordering.h"
#include "support/memory.h"

namespace trivet {
namespace {

Dim bytes_of(Value x) { return product(x.shape()) * static_cast<int64_t>(size_of(x.dtype())); }

/// A multiply-add counts as two, and any other operation on floats as one.
Dim count_flops(const Graph& body) {
  Dim flops;
  for (const Node& node : body.nodes()) {
    const TensorType& type = node.definition->type;
    if (!is_float(type.dtype) || node.role == Role::Leaf || node.role == Role::View ||
        node.role == Role::Indexing)
      continue;
    const int64_t per_term = node.is(prim::matmul) || node.is(prim::conv) ? 2 : 1;
    const Dim terms = is_ordering(node) ? 1 : product(node.definition->body->extents);
    flops = flops + product(type.shape) * terms * per_term;
  }
  return flops;
}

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

class Assembler {
 public:
  explicit Assembler(const Lowered& lowered) : lowered_(lowered), size_(program_, lowered.graph) {}

  Program assemble() && {
    const Graph& graph = lowered_.graph;
    program_.operators = graph.origin.operators;
    program_.frozen_inputs = graph.origin.frozen_inputs;
    for (const GroupKernel& kernel : lowered_.kernels)
      program_.kernels.push_back(kernel.kernel.name);
    for (const auto& [rule, source] : graph.checks()) {
      CheckSize check{size_(rule.condition), to_text(source), rule.rule, size_(rule.values)};
      program_.instructions.emplace_back(std::move(check));
    }
    declare_buffers();
    declare_ports();
    launch_groups();
    return std::move(program_);
  }

 private:
  BufferRegister buffer_of(Value x) const { return lowered_.layout.placements.at(x->id).buffer; }

  void declare_buffers() {
    int64_t weight_bytes = 0;
    for (const auto& [value, bytes] : lowered_.layout.buffers) {
      Buffer& buffer = program_.buffers.emplace_back();
      if (!value->is(prim::constant)) continue;
      buffer = {Buffer::Kind::Weight, weight_bytes, bytes.value()};
      weight_bytes = round_up(weight_bytes + buffer.bytes, cache_line);
    }
  }

  Port port(const NamedValue& named, Buffer::Kind kind) {
    const auto& [name, value] = named;
    program_.buffers[buffer_of(value)].kind = kind;
    for (const Dim& size : value.shape()) {
      const SizeRegister slot = size_(size);
      if (slot >= program_.symbol_count && !size.is_constant())
        program_.sizes[slot].name = to_text(size);
    }
    return {name, value.dtype(), size_(value.shape()), buffer_of(value)};
  }

  void declare_ports() {
    const std::vector<int64_t> limits = index_limits(lowered_.graph);
    for (const NamedValue& input : lowered_.graph.inputs()) {
      program_.inputs.push_back(port(input, Buffer::Kind::Input));
      if (is_integer(input.value.dtype()))
        program_.inputs.back().index_limit = limits[input.value->id];
    }
    for (const NamedValue& output : lowered_.graph.outputs())
      program_.outputs.push_back(port(output, Buffer::Kind::Output));
  }

  void launch_groups() {
    const std::vector<Group>& groups = lowered_.groups;
    std::vector<size_t> last_use(program_.buffers.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Value input : groups[i].inputs) last_use[buffer_of(input)] = i;
    }
    for (size_t i = 0; i < groups.size(); ++i) {
      const BufferRegister result = buffer_of(groups[i].result);
      const Allocate allocate{result, size_(lowered_.layout.buffers[result].bytes)};
      const Launch call = launch(groups[i], lowered_.kernel_of[i]);
      program_.instructions.insert(program_.instructions.end(), {allocate, call});
      for (const Value input : groups[i].inputs) {
        const BufferRegister buffer = buffer_of(input);
        if (last_use[buffer] == i && program_.buffers[buffer].kind == Buffer::Kind::Temporary) {
          program_.instructions.emplace_back(Release{buffer});
        }
      }
    }
  }

  Launch launch(const Group& group, size_t number) {
    const auto& [kernel, checks] = lowered_.kernels[number];
    Launch call{static_cast<uint32_t>(number), {},
                size_(kernel.sizes),           size_(kernel.tasks),
                size_(kernel.scratch_bytes),   size_(count_flops(group.body))};
    Dim bytes = bytes_of(group.result);
    for (const Value input : group.inputs) {
      call.buffers.push_back(buffer_of(input));
      bytes = bytes + bytes_of(input);
    }
    call.buffers.push_back(buffer_of(group.result));
    call.bytes = size_(bytes);
    for (const Node& node : group.body.nodes()) {
      const std::string source = to_text(node.source);
      if (node.role != Role::Leaf && std::ranges::count(call.sources, source) == 0)
        call.sources.push_back(source);
    }
    for (const size_t id : checks) call.checks.push_back(to_text(group.body.nodes()[id].source));
    return call;
  }

  const Lowered& lowered_;
  Program program_;
  SizeCode size_;
};

}  // namespace

Program assemble(const Lowered& lowered) { return Assembler(lowered).assemble(); }

}  // namespace trivet
