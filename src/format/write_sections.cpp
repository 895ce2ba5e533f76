// Writes today's structs as the frozen records.
#include <algorithm>

#include "format/records.h"
#include "format/sections.h"

namespace trivet::wire {
namespace {

Code code_of(const auto& meanings, auto meaning) {
  const auto found = std::ranges::find(meanings, meaning);
  invariant(found != meanings.end(), "the format has no code for this");
  return static_cast<Code>(found - meanings.begin());
}

ComputeDim record(const trivet::ComputeDim& x) {
  return {code_of(operations, x.op), x.result, x.left, x.right};
}

CheckDim record(const trivet::CheckDim& x) { return {x.condition, x.source, x.rule, x.values}; }

Allocate record(const trivet::Allocate& x) { return {x.buffer, x.bytes}; }

Release record(const trivet::Release& x) { return {x.buffer}; }

Launch record(const trivet::Launch& x) {
  return {x.kernel, x.buffers, x.sizes,   x.tasks, x.scratch_bytes,
          x.flops,  x.bytes,   x.sources, x.checks};
}

ReadDim record(const trivet::ReadDim& x) {
  return {x.result, x.buffer, code_of(dtypes, x.dtype), x.position, x.source};
}

Branch record(const trivet::Branch& x) { return {x.condition, x.target, x.source}; }

Jump record(const trivet::Jump& x) { return {x.target}; }

Share record(const trivet::Share& x) { return {x.buffer, x.from}; }

Append record(const trivet::Append& x) { return {x.buffer, x.from, x.bytes}; }

Buffer record(const trivet::Buffer& x) {
  return {code_of(buffer_kinds, x.kind), x.offset, x.bytes, code_of(dtypes, x.dtype), x.shape};
}

Port record(const trivet::Port& x) {
  return {x.name, code_of(dtypes, x.dtype), x.shape, x.buffer, x.index_limit};
}

DimSlot record(const trivet::DimSlot& x) { return {x.value, x.name}; }

Instruction record(const trivet::Instruction& x) {
  return std::visit([](const auto& kind) -> Instruction { return record(kind); }, x);
}

StateSlot record(const trivet::StateSlot& x) {
  return {code_of(updates, x.update), record(x.now), record(x.next), x.first_shape,
          x.first ? Registers{*x.first} : Registers()};
}

CudaKernel record(const cuda::KernelCode& x) {
  return {x.threads, x.shared_bytes, static_cast<uint8_t>(x.starts_early), x.cubin, x.ptx};
}

template <class Struct>
auto record(const std::vector<Struct>& structs) {
  std::vector<decltype(record(structs[0]))> all(structs.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = record(structs[i]);
  return all;
}

}  // namespace

std::vector<std::byte> write_program(const trivet::Program& program) {
  return encode(Program{program.symbol_count, record(program.sizes), record(program.buffers),
                        record(program.inputs), record(program.outputs), program.kernels,
                        record(program.instructions), program.frozen_inputs, program.operators});
}

std::vector<std::byte> write_states(const std::vector<trivet::StateSlot>& states) {
  return encode(record(states));
}

std::vector<std::byte> write_cuda_code(const cuda::Code& code) { return encode(record(code)); }

}  // namespace trivet::wire
