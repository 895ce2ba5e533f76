// Reads the frozen records, and upgrades them in memory. A field that today's structs gain gets its
// value for old files here.
#include "format/checksum.h"
#include "format/records.h"
#include "format/sections.h"
#include "support/memory.h"

namespace trivet::wire {
namespace {

auto look_up(const auto& meanings, Code code) {
  require(code < meanings.size(), "the artifact is damaged: a field has the unknown code {}", code);
  return meanings[code];
}

trivet::ComputeDim upgrade(ComputeDim& x) {
  return {.op = look_up(operations, x.op), .result = x.result, .left = x.left, .right = x.right};
}

trivet::CheckDim upgrade(CheckDim& x) {
  return {.condition = x.condition,
          .source = std::move(x.source),
          .rule = std::move(x.rule),
          .values = std::move(x.values)};
}

trivet::Allocate upgrade(Allocate& x) { return {.buffer = x.buffer, .bytes = x.bytes}; }

trivet::Release upgrade(Release& x) { return {.buffer = x.buffer}; }

trivet::Launch upgrade(Launch& x) {
  return {.kernel = x.kernel,
          .buffers = std::move(x.buffers),
          .sizes = std::move(x.sizes),
          .tasks = x.tasks,
          .scratch_bytes = x.scratch_bytes,
          .flops = x.flops,
          .bytes = x.bytes,
          .sources = std::move(x.sources),
          .checks = std::move(x.checks)};
}

trivet::ReadDim upgrade(ReadDim& x) {
  return {.result = x.result,
          .buffer = x.buffer,
          .dtype = look_up(dtypes, x.dtype),
          .position = x.position,
          .source = std::move(x.source)};
}

trivet::Branch upgrade(Branch& x) {
  return {.condition = x.condition, .target = x.target, .source = std::move(x.source)};
}

trivet::Jump upgrade(Jump& x) { return {.target = x.target}; }

trivet::Share upgrade(Share& x) { return {.buffer = x.buffer, .from = x.from}; }

trivet::Append upgrade(Append& x) { return {.buffer = x.buffer, .from = x.from, .bytes = x.bytes}; }

trivet::Buffer upgrade(Buffer& x) {
  return {.kind = look_up(buffer_kinds, x.kind),
          .offset = x.offset,
          .bytes = x.bytes,
          .dtype = look_up(dtypes, x.dtype),
          .shape = std::move(x.shape)};
}

trivet::Port upgrade(Port& x) {
  return {.name = std::move(x.name),
          .dtype = look_up(dtypes, x.dtype),
          .shape = std::move(x.shape),
          .buffer = x.buffer,
          .index_limit = x.index_limit};
}

trivet::DimSlot upgrade(DimSlot& x) { return {.value = x.value, .name = std::move(x.name)}; }

trivet::Instruction upgrade(Instruction& x) {
  return std::visit([](auto& kind) -> trivet::Instruction { return upgrade(kind); }, x);
}

trivet::StateSlot upgrade(StateSlot& x) {
  return {.update = look_up(updates, x.update),
          .now = upgrade(x.now),
          .next = upgrade(x.next),
          .first_shape = std::move(x.first_shape),
          .first = x.first.empty() ? std::nullopt : std::optional(x.first[0])};
}

cuda::KernelCode upgrade(CudaKernel& x) {
  return {.threads = x.threads,
          .shared_bytes = x.shared_bytes,
          .starts_early = x.starts_early != 0,
          .cubin = std::move(x.cubin),
          .ptx = std::move(x.ptx)};
}

template <class Record>
auto upgrade(std::vector<Record>& records) {
  std::vector<decltype(upgrade(records[0]))> all(records.size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = upgrade(records[i]);
  return all;
}

}  // namespace

trivet::Program read_program(std::span<const std::byte> section) {
  auto x = decode<Program>(section);
  return {.symbol_count = x.symbol_count,
          .sizes = upgrade(x.sizes),
          .buffers = upgrade(x.buffers),
          .inputs = upgrade(x.inputs),
          .outputs = upgrade(x.outputs),
          .kernels = std::move(x.kernels),
          .instructions = upgrade(x.instructions),
          .frozen_inputs = std::move(x.frozen_inputs),
          .operators = std::move(x.operators)};
}

std::vector<trivet::StateSlot> read_states(std::span<const std::byte> section) {
  auto states = decode<std::vector<StateSlot>>(section);
  return upgrade(states);
}

cuda::Code read_cuda_code(std::span<const std::byte> section) {
  auto kernels = decode<std::vector<CudaKernel>>(section);
  return upgrade(kernels);
}

uint64_t fingerprint(std::span<const std::byte> program_section, std::span<const std::byte> code) {
  auto program = decode<Program>(program_section);
  int64_t end = 0;
  for (Buffer& buffer : program.buffers) {
    if (look_up(buffer_kinds, buffer.kind) != trivet::Buffer::Kind::Weight) continue;
    buffer.offset = round_up(end, weight_alignment);
    end = buffer.offset + buffer.bytes;
  }
  return checksum(encode(program)) ^ checksum(code);
}

}  // namespace trivet::wire
