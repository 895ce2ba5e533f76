// The sections of format 1, to and from today's structs. Reading throws ModelError.
#pragma once

#include <span>
#include <vector>

#include "format/cuda_abi.h"
#include "format/program.h"

namespace trivet::v1 {

trivet::Program read_program(std::span<const std::byte> section);
std::vector<std::byte> write_program(const trivet::Program& program);

/// The code section of a model for CUDA. That of a model for a CPU is a shared object.
cuda::Code read_cuda_code(std::span<const std::byte> section);
std::vector<std::byte> write_cuda_code(const cuda::Code& code);

/// The hash that the names of a model's constants end in. Users save those names, so it goes by the
/// file's own records. It is the same whether or not the weights lie among another variant's.
uint64_t fingerprint(std::span<const std::byte> program_section, std::span<const std::byte> code);

}  // namespace trivet::v1
