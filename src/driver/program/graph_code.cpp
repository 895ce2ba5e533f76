#include "driver/program/graph_code.h"

#include <algorithm>

#include "backend/gemm.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/control.h"
#include "ir/primitives/ordering.h"
#include "ir/primitives/paired_matmul.h"
#include "ir/primitives/quantised.h"

namespace trivet {
namespace {

/// A GEMM's multiply-add counts as two, and any other operation on floats as one. Of Winograd's
/// methods, only the multiply-adds that they really do are counted.
Dim count_flops(const Graph& body) {
  Dim flops;
  for (const Node& node : body.nodes()) {
    const TensorType& type = node.definition->type;
    const bool counts = is_float(type.dtype) || is_widening(node);
    if (!counts || node.role == Role::Leaf || node.role == Role::View ||
        node.role == Role::Indexing)
      continue;
    if (node.primitive->anchors == GroupKind::Gemm) {
      const Gemm work{Value(&node)};
      const Dim pairs = node.is(prim::paired_matmul) ? work.k / steps_per_pair : 0;
      flops = flops + product(work.batch) * product(work.m) * work.n * (work.k - pairs) * 2;
      continue;
    }
    Dim terms = is_ordering(node) ? 1 : product(node.definition->body->extents);
    if (node.is(prim::attention)) terms = node.operands[0].dim(-1) * 2;
    flops = flops + product(overwrites(node) ? node.operands[2].shape() : type.shape) * terms;
  }
  for (const Node& node : body.nodes()) {
    if (!node.is(prim::attention)) continue;
    if (const std::optional<Dim>& usual = node.as<attr::Attention>().usual_keys)
      flops = flops / max(node.operands[0].dim(-1), 1) * *usual;
  }
  return flops;
}

/// How many elements of `x` its group reads: fewer than all, where a slice or a gather picks them.
Dim elements_read(Value x) {
  Dim all = product(x.shape());
  Values users;
  for (const Node& node : x.graph().nodes()) {
    if (std::ranges::count(node.operands, x) > 0) users.emplace_back(&node);
  }
  if (users.size() != 1) return all;
  const Value user = users[0];
  const bool passes_on = user->role == Role::View || user->role == Role::Elementwise ||
                         user->is(prim::dequantise) || user->is(prim::unpack_bits) ||
                         user->is(prim::unpack_blocks);
  const bool picks = user->is(prim::gather) || (passes_on && !user->is(prim::broadcast));
  return picks ? min(all, elements_read(user)) : all;
}

Dim count_bytes(const Group& group) {
  if (overwrites(*group.result)) return 2 * bytes_of(group.result->operands[2]);
  Dim bytes;
  for (const Value x : group.results()) bytes = bytes + bytes_of(x);
  for (const auto& [name, input] : group.body.inputs()) {
    bytes = bytes + elements_read(input) * static_cast<int64_t>(size_of(input.dtype()));
  }
  return bytes;
}

/// Leaves out broadcasts of small constants, which all nodes share with the first that needed them.
std::vector<std::string> list_sources(const Graph& body) {
  std::vector<std::string> sources;
  for (const Node& node : body.nodes()) {
    const bool shared = node.is(prim::broadcast) && node.operands[0]->is(prim::constant) &&
                        node.id != body.outputs()[0].value->id;
    if (node.role == Role::Leaf || shared) continue;
    const std::string source = to_text(node.source);
    if (std::ranges::count(sources, source) == 0) sources.push_back(source);
  }
  return sources;
}

/// The values whose buffers are dead after each node, by its id. Unused inputs' are after theirs.
std::map<size_t, Values> last_uses(const Graph& graph, const Schedule& schedule) {
  const auto buffer = [&](Value x) { return schedule.layout.placements.at(x->id).buffer; };
  std::map<size_t, size_t> last;
  const auto use = [&](Value x, size_t user) { last[buffer(x)] = std::max(last[buffer(x)], user); };
  for (const NamedValue& input : graph.inputs()) use(input.value, input.value->id);
  for (const Group& group : schedule.groups) {
    for (const Value x : group.arguments()) use(x, group.turn);
  }
  for (const Node& node : graph.nodes()) {
    if (!node.is_control()) continue;
    for (const Value operand : node.operands) use(operand, node.id);
  }
  for (const NamedValue& output : graph.outputs()) last.erase(buffer(output.value));
  std::map<size_t, Values> dead;
  for (const auto& [number, user] : last)
    dead[user].push_back(schedule.layout.buffers[number].value);
  return dead;
}

}  // namespace

Dim bytes_of(Value x) { return product(x.shape()) * static_cast<int64_t>(size_of(x.dtype())); }

GraphCode::GraphCode(Shared shared, const Graph& graph, const Schedule& schedule)
    : shared_(shared),
      program_(shared.program),
      size_(shared.size),
      graph_(graph),
      schedule_(schedule),
      first_buffer_(program_.buffers.size()) {
  for (const auto& [value, bytes] : schedule.layout.buffers) {
    Buffer& buffer = program_.buffers.emplace_back();
    if (!value->is(prim::constant)) continue;
    buffer = shared.weights.add(value->constant);
  }
}

BufferRegister GraphCode::buffer_of(Value x) const {
  return first_buffer_ + schedule_.layout.placements.at(x->id).buffer;
}

void GraphCode::emit() {
  std::map<size_t, std::vector<DimCheck>> checks = checks_by_place(graph_);
  std::map<size_t, Values> dead = last_uses(graph_, schedule_);
  for (const DimCheck& check : checks[0]) size_.enforce(check);
  size_t group = 0;
  for (const Node& node : graph_.nodes()) {
    if (node.is_control()) {
      emit_control(node);
      for (const DimCheck& check : checks[node.id + 1]) size_.enforce(check);
    }
    while (group < schedule_.groups.size() && schedule_.groups[group].turn == node.id)
      emit_launch(group++);
    for (const Value value : dead[node.id]) release(buffer_of(value));
  }
}

void GraphCode::emit_launch(size_t number) {
  const Group& group = schedule_.groups[number];
  std::vector<Allocate> results;
  for (const Value x : group.results()) {
    const BufferRegister result = buffer_of(x);
    results.push_back({result, size_(schedule_.layout.buffers[result - first_buffer_].bytes)});
  }
  const std::optional<Prelude>& prelude = shared_.kernels[schedule_.kernel_of[number]].prelude;
  Launch call = launch_of(number, 0);
  if (prelude) call.buffers.push_back(emit_prelude(number, *prelude));
  for (const Allocate& allocate : results) {
    if (allocated_.insert(allocate.buffer).second) add(allocate);
  }
  add(call);
  if (prelude) release(call.buffers.back());
}

Launch GraphCode::launch_of(size_t number, int64_t in_prelude) {
  const Group& group = schedule_.groups[number];
  const auto& [kernel, checks, prelude] = shared_.kernels[schedule_.kernel_of[number]];
  Bindings bindings = schedule_.layout.of(group).offsets;
  bindings.emplace_back(Prelude::flag(), in_prelude);
  const Dim share = !prelude ? 1 : (in_prelude != 0 ? prelude->is_used : 1 - prelude->is_used);
  Launch call{.kernel = static_cast<uint32_t>(schedule_.kernel_of[number]),
              .sizes = size_(substitute(kernel.sizes, bindings)),
              .tasks = size_(in_prelude != 0 ? prelude->tasks * share : kernel.tasks),
              .scratch_bytes = size_(kernel.scratch_bytes),
              .flops = size_(count_flops(group.body) * share),
              .bytes = size_(count_bytes(group) * share),
              .sources = list_sources(group.body)};
  for (const Value x : group.arguments()) call.buffers.push_back(buffer_of(x));
  for (const size_t id : checks) call.checks.push_back(to_text(group.body.nodes()[id].source));
  return call;
}

BufferRegister GraphCode::emit_prelude(size_t number, const Prelude& prelude) {
  const BufferRegister memory = new_buffers(1)[0];
  Launch call = launch_of(number, 1);
  call.buffers.back() = memory;  // The result has no memory yet, and is not written.
  call.buffers.push_back(memory);
  add(Allocate{memory, size_(prelude.bytes * prelude.is_used)});
  add(std::move(call));
  return memory;
}

void GraphCode::release(BufferRegister buffer) {
  if (program_.buffers[buffer].kind == Buffer::Kind::Temporary) add(Release{buffer});
}

GraphCode::Buffers GraphCode::new_buffers(size_t count) {
  Buffers made;
  while (made.size() < count) {
    made.push_back(program_.buffers.size());
    program_.buffers.emplace_back();
  }
  return made;
}

uint32_t GraphCode::add(Instruction instruction) {
  program_.instructions.push_back(std::move(instruction));
  return program_.instructions.size() - 1;
}

}  // namespace trivet
