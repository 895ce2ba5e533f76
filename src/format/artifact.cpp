#include "format/artifact.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "format/checksum.h"
#include "format/v1/records.h"
#include "format/v1/sections.h"
#include "format/verify.h"
#include "platform/pages.h"

namespace trivet {
namespace {

using Bytes = std::span<const std::byte>;
using v1::decode;
using v1::encode;
using v1::Header;
using v1::Section;

constexpr std::string_view magic = "\x89TRIVET\n";

Bytes locate(Bytes artifact, const Section& section, std::string_view name) {
  require(section.offset <= artifact.size() && section.bytes <= artifact.size() - section.offset,
          "the artifact is cut off: it has {} bytes, but its {} section takes {} from byte {}",
          artifact.size(), name, section.bytes, section.offset);
  return artifact.subspan(section.offset, section.bytes);
}

void check_intact(Bytes bytes, uint64_t expected, std::string_view name) {
  require(checksum(bytes) == expected,
          "the artifact is damaged: its {} section does not match its checksum", name);
}

Bytes locate_intact(Bytes artifact, const Section& section, std::string_view name) {
  const Bytes bytes = locate(artifact, section, name);
  check_intact(bytes, section.checksum, name);
  return bytes;
}

/// Checks every variant, so that a damaged file is refused on whichever machine first loads it.
std::vector<v1::Variant> read_table(Bytes artifact) {
  require(!artifact.empty(), "not a Trivet artifact: it is empty");
  require(is_artifact(artifact), "not a Trivet artifact: compile the model to get one");
  require(artifact.size() >= header_bytes(), "the artifact is cut off: it ends within its header");
  const auto header = decode<Header>(artifact.subspan(magic.size()));
  require(header.version == v1::version,
          "the artifact has format {}, and this Trivet reads format {}: compile the model again",
          header.version, v1::version);
  auto table = decode<std::vector<v1::Variant>>(locate_intact(artifact, header.table, "table"));
  require(!table.empty(), "the artifact is damaged: it has no target");
  require(table.size() <= max_targets, "the artifact is damaged: it has {} targets", table.size());
  for (const v1::Variant& entry : table) {
    locate_intact(artifact, entry.program, "program");
    locate_intact(artifact, entry.code, "code");
    locate(artifact, entry.weights, "weights");
    require(entry.weights.offset % v1::weights_alignment == 0,
            "the artifact is damaged: its weights are not aligned");
  }
  return table;
}

}  // namespace

std::vector<std::byte> encode_cuda_code(const cuda::Code& code) {
  return v1::write_cuda_code(code);
}
cuda::Code decode_cuda_code(Bytes section) { return v1::read_cuda_code(section); }

SharedBytes build_artifact(const std::vector<ArtifactPart>& parts,
                           const std::function<void(std::byte*)>& write_weights) {
  std::vector<v1::Variant> table;
  std::vector<std::vector<std::byte>> programs;
  for (const auto& [variant, code, weight_bytes] : parts) {
    table.push_back({variant.target, variant.architecture, variant.features});
    programs.push_back(v1::write_program(variant.program));
  }

  size_t size = header_bytes();
  const auto append = [&](size_t bytes) {
    return Section{std::exchange(size, size + bytes), bytes};
  };
  Header header{v1::version, append(encode(table).size())};
  for (size_t i = 0; i < parts.size(); ++i) {
    table[i].program = append(programs[i].size());
    table[i].code = append(parts[i].code.size());
  }
  const size_t weights = round_up(static_cast<int64_t>(size), v1::weights_alignment);
  size = weights + std::ranges::max_element(parts, {}, &ArtifactPart::weight_bytes)->weight_bytes;

  const std::shared_ptr<std::byte> memory = allocate_pages(size);
  const auto fill = [&](Section& section, Bytes content) {
    std::ranges::copy(content, memory.get() + section.offset);
    section.checksum = checksum(content);
  };
  write_weights(memory.get() + weights);
  for (size_t i = 0; i < parts.size(); ++i) {
    const size_t bytes = parts[i].weight_bytes;
    table[i].weights = {weights, bytes, checksum({memory.get() + weights, bytes})};
    fill(table[i].code, parts[i].code);
    fill(table[i].program, programs[i]);
  }
  fill(header.table, encode(table));
  std::ranges::copy(std::as_bytes(std::span(magic)), memory.get());
  std::ranges::copy(encode(header), memory.get() + magic.size());
  return {{memory.get(), size}, memory};
}

size_t header_bytes() { return magic.size() + encode(Header{}).size(); }

bool is_artifact(Bytes bytes) {
  return bytes.size() >= magic.size() &&
         std::ranges::equal(bytes.first(magic.size()), std::as_bytes(std::span(magic)));
}

void check_all_sections(Bytes artifact) {
  for (const v1::Variant& entry : read_table(artifact))
    locate_intact(artifact, entry.weights, "weights");
}

ArtifactContents read_artifact(Bytes artifact, const PickVariant& pick) {
  const std::vector<v1::Variant> table = read_table(artifact);
  ArtifactContents contents;
  std::vector<Bytes> code;
  for (const v1::Variant& entry : table) {
    contents.all.push_back({entry.target, entry.architecture, entry.features});
    code.push_back(locate(artifact, entry.code, "code"));
  }
  const size_t picked = pick ? pick(contents.all, code) : 0;
  const v1::Variant& entry = table[picked];
  const Bytes program = locate(artifact, entry.program, "program");
  contents.variant = contents.all[picked];
  contents.variant.program = v1::read_program(program);
  contents.program_section.assign(program.begin(), program.end());
  contents.code.assign(code[picked].begin(), code[picked].end());
  contents.weights = locate(artifact, entry.weights, "weights");
  contents.weights_checksum = entry.weights.checksum;
  verify(contents.variant.program,
         contents.weights.empty() ? max_symbol_value : std::ssize(contents.weights));
  return contents;
}

void check_weights(const ArtifactContents& contents) {
  check_intact(contents.weights, contents.weights_checksum, "weights");
}

uint64_t fingerprint(const ArtifactContents& contents) {
  return v1::fingerprint(contents.program_section, contents.code);
}

}  // namespace trivet
