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

/// One entry point of a model, compiled for one target.
struct Variant {
  std::string target;                 ///< Such as "cpu:avx2".
  std::string architecture;           ///< As `host_architecture` names it.
  std::vector<std::string> features;  ///< As `host_features` names them.
  Program program;
  std::string entry{main_entry};
};

/// Bytes by name, which a front end leaves for the runtime or for users, such as a tokenizer.
using Metadata = std::map<std::string, std::string>;

inline constexpr size_t max_targets = 64;
inline constexpr size_t max_entries = 16;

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
                           const std::function<void(std::byte*)>& write_weights,
                           const Metadata& metadata = {});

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
  std::vector<Variant> all;          ///< The entry's variants, without their programs.
  std::vector<std::string> entries;  ///< All that the artifact has.
  Metadata metadata;
};

/// Gives the position of one of an entry's variants, which come with their code.
using PickVariant = std::function<size_t(const std::vector<Variant>&,
                                         const std::vector<std::span<const std::byte>>&)>;

/// Checks all of an artifact but its weights, and decodes one variant of an entry point. Both are
/// the first by default.
ArtifactContents read_artifact(std::span<const std::byte> artifact, const PickVariant& pick = {},
                               const std::string& entry = {});

/// Throws ModelError unless the variant's weights match their checksum.
void check_weights(const ArtifactContents& contents);

/// A hash of the program and the code, which no later release changes.
uint64_t fingerprint(const ArtifactContents& contents);

/// Compares every section of every variant with its checksum, which reads all the weights.
void check_all_sections(std::span<const std::byte> artifact);

}  // namespace trivet
