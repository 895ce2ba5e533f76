// The artifact: one mappable file with a model's program, machine code and weights.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format/cuda_abi.h"
#include "format/program.h"
#include "support/memory.h"

namespace trivet {

/// A model, compiled for one target.
struct Variant {
  std::string target;                 ///< Such as "cpu:avx2".
  std::string architecture;           ///< As `host_architecture` names it.
  std::vector<std::string> features;  ///< As `host_features` names them.
  Program program;
};

inline constexpr size_t max_targets = 64;

/// The code section of a model for CUDA. That of a model for a CPU is a shared object.
std::vector<std::byte> encode_cuda_code(const cuda::Code& code);
cuda::Code decode_cuda_code(std::span<const std::byte> section);

/// What an artifact is to hold for one target.
struct ArtifactPart {
  const Variant& variant;
  std::span<const std::byte> code;
  int64_t weight_bytes = 0;  ///< All parts share the weights. This one's end here.
};

/// Lays out an artifact in memory. `write_weights` fills the zeroed weights in place, which start
/// on a page boundary.
SharedBytes build_artifact(const std::vector<ArtifactPart>& parts,
                           const std::function<void(std::byte*)>& write_weights);

/// Of the magic number, the version and the table's section.
size_t header_bytes();

/// Whether `bytes` start as an artifact does.
bool is_artifact(std::span<const std::byte> bytes);

/// One variant of an artifact. All but the weights is a copy, since the artifact may lie in a file
/// that changes.
struct ArtifactContents {
  Variant variant;
  std::vector<std::byte> program_section;
  std::vector<std::byte> code;
  std::span<const std::byte> weights;  ///< Empty if the artifact was made without its constants.
  uint64_t weights_checksum = 0;
  std::vector<Variant> all;  ///< The artifact's variants, without their programs.
};

/// Gives the position of one of an artifact's variants, which come with their code.
using PickVariant = std::function<size_t(const std::vector<Variant>&,
                                         const std::vector<std::span<const std::byte>>&)>;

/// Checks all of an artifact but its weights, and decodes one variant: by default the first.
ArtifactContents read_artifact(std::span<const std::byte> artifact, const PickVariant& pick = {});

/// Throws ModelError unless the variant's weights match their checksum.
void check_weights(const ArtifactContents& contents);

/// A hash of the program and the code, which no later release changes.
uint64_t fingerprint(const ArtifactContents& contents);

/// Compares every section of every variant with its checksum, which reads all the weights.
void check_all_sections(std::span<const std::byte> artifact);

}  // namespace trivet
