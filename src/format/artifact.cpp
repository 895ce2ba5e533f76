// Format 1, which docs/artifact.md specifies.
#include "format/artifact.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "format/checksum.h"
#include "format/v1/wire.h"
#include "format/verify.h"
#include "platform/pages.h"
#include "runtime/exec/variants.h"

namespace trivet {

using runtime::Is;

namespace {

constexpr std::string_view magic = "\x89TRIVET\n";
constexpr uint32_t format_version = 1;
constexpr int64_t weights_alignment = 4096;

struct Section {
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t checksum = 0;
};

struct Header {
  uint32_t version = format_version;
  Section table;
};

struct TableEntry {
  Variant variant;  ///< Without its program, which has a section.
  Section program;
  Section code;
  Section weights;
};

auto fields(Is<Section> auto& x) { return std::tie(x.offset, x.bytes, x.checksum); }
auto fields(Is<Header> auto& x) { return std::tie(x.version, x.table); }
auto fields(Is<TableEntry> auto& x) {
  return std::tie(x.variant.target, x.variant.architecture, x.variant.features, x.program, x.code,
                  x.weights);
}

}  // namespace

// These stand in the namespace of their records, where the reader and the writer look for them.
// Changing one changes the format.
auto fields(Is<ComputeDim> auto& x) { return std::tie(x.op, x.result, x.left, x.right); }
auto fields(Is<CheckDim> auto& x) { return std::tie(x.condition, x.source, x.rule, x.values); }
auto fields(Is<Allocate> auto& x) { return std::tie(x.buffer, x.bytes); }
auto fields(Is<Release> auto& x) { return std::tie(x.buffer); }
auto fields(Is<Launch> auto& x) {
  return std::tie(x.kernel, x.buffers, x.sizes, x.tasks, x.scratch_bytes, x.flops, x.bytes,
                  x.sources, x.checks);
}
auto fields(Is<ReadDim> auto& x) {
  return std::tie(x.result, x.buffer, x.dtype, x.position, x.source);
}
auto fields(Is<Branch> auto& x) { return std::tie(x.condition, x.target, x.source); }
auto fields(Is<Jump> auto& x) { return std::tie(x.target); }
auto fields(Is<Share> auto& x) { return std::tie(x.buffer, x.from); }
auto fields(Is<Append> auto& x) { return std::tie(x.buffer, x.from, x.bytes); }
auto fields(Is<Buffer> auto& x) { return std::tie(x.kind, x.offset, x.bytes, x.dtype, x.shape); }
auto fields(Is<Port> auto& x) {
  return std::tie(x.name, x.dtype, x.shape, x.buffer, x.index_limit);
}
auto fields(Is<DimSlot> auto& x) { return std::tie(x.value, x.name); }
auto fields(Is<Program> auto& x) {
  return std::tie(x.symbol_count, x.sizes, x.buffers, x.inputs, x.outputs, x.kernels,
                  x.instructions, x.frozen_inputs, x.operators);
}

namespace cuda {
auto fields(Is<KernelCode> auto& x) {
  return std::tie(x.threads, x.shared_bytes, x.starts_early, x.cubin, x.ptx);
}
}  // namespace cuda

namespace {

using Bytes = std::span<const std::byte>;

template <class T>
std::vector<std::byte> encode(const T& value) {
  runtime::Writer writer;
  writer.write(value);
  return std::move(writer).bytes();
}

template <class T>
T decode(Bytes bytes) {
  T value;
  runtime::Reader(bytes).read(value);
  return value;
}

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
std::vector<TableEntry> read_table(Bytes artifact) {
  require(!artifact.empty(), "not a Trivet artifact: it is empty");
  require(is_artifact(artifact), "not a Trivet artifact: compile the model to get one");
  require(artifact.size() >= header_bytes(), "the artifact is cut off: it ends within its header");
  const auto header = decode<Header>(artifact.subspan(magic.size()));
  require(header.version == format_version,
          "the artifact has format {}, and this Trivet reads format {}: compile the model again",
          header.version, format_version);
  auto table = decode<std::vector<TableEntry>>(locate_intact(artifact, header.table, "table"));
  require(!table.empty(), "the artifact is damaged: it has no target");
  require(table.size() <= max_targets, "the artifact is damaged: it has {} targets", table.size());
  for (const TableEntry& entry : table) {
    locate_intact(artifact, entry.program, "program");
    locate_intact(artifact, entry.code, "code");
    locate(artifact, entry.weights, "weights");
    require(entry.weights.offset % weights_alignment == 0,
            "the artifact is damaged: its weights are not aligned");
  }
  return table;
}

}  // namespace

std::vector<std::byte> encode_cuda_code(const cuda::Code& code) { return encode(code); }
cuda::Code decode_cuda_code(Bytes section) { return decode<cuda::Code>(section); }

SharedBytes build_artifact(const std::vector<ArtifactPart>& parts,
                           const std::function<void(std::byte*)>& write_weights) {
  std::vector<TableEntry> table;
  std::vector<std::vector<std::byte>> programs;
  for (const auto& [variant, code, weight_bytes] : parts) {
    table.push_back({{variant.target, variant.architecture, variant.features}});
    programs.push_back(encode(variant.program));
  }

  size_t size = header_bytes();
  const auto append = [&](size_t bytes) {
    return Section{std::exchange(size, size + bytes), bytes};
  };
  Header header{.table = append(encode(table).size())};
  for (size_t i = 0; i < parts.size(); ++i) {
    table[i].program = append(programs[i].size());
    table[i].code = append(parts[i].code.size());
  }
  const size_t weights = round_up(static_cast<int64_t>(size), weights_alignment);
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
  for (const TableEntry& entry : read_table(artifact))
    locate_intact(artifact, entry.weights, "weights");
}

ArtifactContents read_artifact(Bytes artifact, const std::string& device) {
  const std::vector<TableEntry> table = read_table(artifact);
  ArtifactContents contents;
  for (const TableEntry& entry : table) contents.all.push_back(entry.variant);
  const TableEntry& entry = table[pick_variant(contents.all, device, [&](size_t i) {
    return gpu_needs(decode_cuda_code(locate(artifact, table[i].code, "code")));
  })];
  contents.variant = entry.variant;
  contents.variant.program = decode<Program>(locate(artifact, entry.program, "program"));
  contents.code = locate(artifact, entry.code, "code");
  contents.weights = locate(artifact, entry.weights, "weights");
  contents.weights_checksum = entry.weights.checksum;
  runtime::verify(contents.variant.program,
                  contents.weights.empty() ? max_symbol_value : std::ssize(contents.weights));
  return contents;
}

void check_weights(const ArtifactContents& contents) {
  check_intact(contents.weights, contents.weights_checksum, "weights");
}

uint64_t fingerprint(const Program& program, Bytes code) {
  return checksum(encode(program)) ^ checksum(code);
}

}  // namespace trivet
