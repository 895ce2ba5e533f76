#include "format/artifact.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "format/checksum.h"
#include "format/sections.h"
#include "format/v1/table.h"
#include "format/verify.h"
#include "platform/pages.h"

namespace trivet {
namespace {

using Bytes = std::span<const std::byte>;
using wire::decode;
using wire::encode;
using wire::Header;
using wire::Section;
namespace tag = wire::tag;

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

const Section& section_of(const wire::Variant& variant, std::string_view name) {
  const auto found = variant.sections.find(std::string(name));
  require(found != variant.sections.end(), "the artifact is damaged: it has no {} section", name);
  return found->second;
}

wire::Table decode_table(Bytes artifact) {
  require(!artifact.empty(), "not a Trivet artifact: it is empty");
  require(is_artifact(artifact), "not a Trivet artifact: compile the model to get one");
  require(artifact.size() >= header_bytes(), "the artifact is cut off: it ends within its header");
  const auto header = decode<Header>(artifact.subspan(magic.size()));
  require(header.version == wire::version || header.version == wire::v1::version,
          "the artifact has format {}, and this Trivet reads formats up to {}: update Trivet, or "
          "compile the model again",
          header.version, wire::version);
  const Bytes table = locate_intact(artifact, header.table, "table");
  return header.version == wire::version ? decode<wire::Table>(table) : wire::v1::read_table(table);
}

/// Checks every variant, so that a damaged file is refused on whichever machine first loads it.
wire::Table read_table(Bytes artifact) {
  wire::Table table = decode_table(artifact);
  for (const std::string& feature : table.required) {
    require(feature == tag::state,
            "the artifact needs the feature {}, which this Trivet lacks: update Trivet",
            quote(feature));
  }
  require(!table.variants.empty(), "the artifact is damaged: it has no target");
  require(table.variants.size() <= max_targets * max_entries,
          "the artifact is damaged: it has {} targets", table.variants.size());
  size_t checked = 0;
  const auto check = [&](const Section& section, std::string_view name) {
    checked += locate_intact(artifact, section, name).size();
    require(checked <= artifact.size(), "the artifact is damaged: its sections overlap");
  };
  for (const wire::Variant& variant : table.variants) {
    check(section_of(variant, tag::program), tag::program);
    check(section_of(variant, tag::code), tag::code);
    if (variant.sections.contains(std::string(tag::state)))
      check(section_of(variant, tag::state), tag::state);
    const Section& weights = section_of(variant, tag::weights);
    locate(artifact, weights, tag::weights);
    require(weights.offset % wire::weights_alignment == 0,
            "the artifact is damaged: its weights are not aligned");
  }
  for (const auto& [key, section] : table.metadata) check(section, "metadata");
  return table;
}

/// A section that is yet to be placed, and its bytes.
struct Content {
  Section* section;
  std::vector<std::byte> bytes;
};

/// Lists all sections in `table`, and gives those that are not weights.
std::vector<Content> list_sections(wire::Table& table, const std::vector<ArtifactPart>& parts,
                                   const Metadata& metadata) {
  std::vector<Content> contents;
  table.variants.reserve(parts.size());
  for (const auto& [variant, code, weight_bytes] : parts) {
    table.variants.push_back(
        {variant.entry, variant.target, variant.architecture, variant.features});
    const auto section = [&](std::string_view name) {
      return &table.variants.back().sections[std::string(name)];
    };
    section(tag::weights)->bytes = weight_bytes;
    contents.push_back({section(tag::program), wire::write_program(variant.program)});
    if (!variant.program.states.empty()) {
      contents.push_back({section(tag::state), wire::write_states(variant.program.states)});
      table.required = {std::string(tag::state)};
    }
    contents.push_back({section(tag::code), {code.begin(), code.end()}});
  }
  for (const auto& [key, text] : metadata) {
    const Bytes bytes = std::as_bytes(std::span(text));
    contents.push_back({&table.metadata[key], {bytes.begin(), bytes.end()}});
  }
  return contents;
}

void read_variant(Bytes artifact, const wire::Variant& variant, ArtifactContents& contents) {
  const auto bytes = [&](std::string_view name) {
    return locate(artifact, section_of(variant, name), name);
  };
  Program& program = contents.variant.program = wire::read_program(bytes(tag::program));
  if (variant.sections.contains(std::string(tag::state)))
    program.states = wire::read_states(bytes(tag::state));
  contents.program_section.assign(bytes(tag::program).begin(), bytes(tag::program).end());
  contents.code.assign(bytes(tag::code).begin(), bytes(tag::code).end());
  contents.weights = bytes(tag::weights);
  contents.weights_checksum = section_of(variant, tag::weights).checksum;
  verify(program, contents.weights.empty() ? max_symbol_value : std::ssize(contents.weights));
}

}  // namespace

std::vector<std::byte> encode_cuda_code(const cuda::Code& code) {
  return wire::write_cuda_code(code);
}
cuda::Code decode_cuda_code(Bytes section) { return wire::read_cuda_code(section); }

SharedBytes build_artifact(const std::vector<ArtifactPart>& parts,
                           const std::function<void(std::byte*)>& write_weights,
                           const Metadata& metadata) {
  wire::Table table;
  const std::vector<Content> contents = list_sections(table, parts, metadata);
  size_t size = header_bytes();
  const auto append = [&](size_t bytes) {
    return Section{std::exchange(size, size + bytes), bytes};
  };
  Header header{wire::version, append(encode(table).size())};
  for (const auto& [section, bytes] : contents) *section = append(bytes.size());
  const size_t weights = round_up(static_cast<int64_t>(size), wire::weights_alignment);
  size = weights + std::ranges::max_element(parts, {}, &ArtifactPart::weight_bytes)->weight_bytes;

  const std::shared_ptr<std::byte> memory = allocate_pages(size);
  const auto fill = [&](Section& section, Bytes content) {
    std::ranges::copy(content, memory.get() + section.offset);
    section.checksum = checksum(content);
  };
  write_weights(memory.get() + weights);
  for (wire::Variant& variant : table.variants) {
    Section& section = variant.sections[std::string(tag::weights)];
    section = {weights, section.bytes, checksum({memory.get() + weights, section.bytes})};
  }
  for (const auto& [section, bytes] : contents) fill(*section, bytes);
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
  for (const wire::Variant& variant : read_table(artifact).variants)
    locate_intact(artifact, section_of(variant, tag::weights), tag::weights);
}

ArtifactContents read_artifact(Bytes artifact, const PickVariant& pick, const std::string& entry) {
  const wire::Table table = read_table(artifact);
  const std::string& wanted = entry.empty() ? table.variants[0].entry : entry;
  ArtifactContents contents;
  std::vector<const wire::Variant*> rows;
  std::vector<Bytes> code;
  for (const wire::Variant& row : table.variants) {
    if (std::ranges::count(contents.entries, row.entry) == 0) contents.entries.push_back(row.entry);
    if (row.entry != wanted) continue;
    rows.push_back(&row);
    contents.all.push_back({row.target, row.architecture, row.features, {}, row.entry});
    code.push_back(locate(artifact, section_of(row, tag::code), tag::code));
  }
  require<InputError>(!rows.empty(), "the model has no entry point {}: it has {}", quote(entry),
                      list_names(contents.entries));
  const size_t picked = pick ? pick(contents.all, code) : 0;
  contents.variant = contents.all[picked];
  read_variant(artifact, *rows[picked], contents);
  for (const auto& [key, section] : table.metadata) {
    const Bytes bytes = locate(artifact, section, "metadata");
    contents.metadata[key].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return contents;
}

void check_weights(const ArtifactContents& contents) {
  check_intact(contents.weights, contents.weights_checksum, "weights");
}

uint64_t fingerprint(const ArtifactContents& contents) {
  return wire::fingerprint(contents.program_section, contents.code);
}

}  // namespace trivet
