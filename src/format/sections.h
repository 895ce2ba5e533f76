// An artifact's sections, to and from today's structs. Reading throws ModelError.
#pragma once

#include <span>
#include <vector>

#include "format/cuda_abi.h"
#include "format/program.h"

namespace trivet::wire {

/// All but its states, which have a section of their own.
trivet::Program read_program(std::span<const std::byte> section);
std::vector<std::byte> write_program(const trivet::Program& program);

std::vector<trivet::StateSlot> read_states(std::span<const std::byte> section);
std::vector<std::byte> write_states(const std::vector<trivet::StateSlot>& states);

/// The code section of a model for CUDA. That of a model for a CPU is a shared object.
cuda::Code read_cuda_code(std::span<const std::byte> section);
std::vector<std::byte> write_cuda_code(const cuda::Code& code);

/// The hash that the names of a model's constants end in. Users save those names, so it goes by the
/// file's own records. It is the same whether or not the weights lie among another variant's.
uint64_t fingerprint(std::span<const std::byte> program_section, std::span<const std::byte> code);

}  // namespace trivet::wire
