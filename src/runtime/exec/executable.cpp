#include "runtime/exec/executable.h"

#include <algorithm>

#include "runtime/exec/variants.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// Above a bias or a norm's scale, which would distract the prefetch from the matrix after them.
constexpr int64_t big_weight_bytes = 16 << 10;

StreamedArrays largest_weights(const Program& program, const Launch& launch,
                               const std::byte* weights) {
  StreamedArrays largest;
  for (const BufferRegister index : launch.buffers) {
    const Buffer& buffer = program.buffers[index];
    if (buffer.kind != Buffer::Kind::Weight) continue;
    std::span<const std::byte> next{weights + buffer.offset, static_cast<size_t>(buffer.bytes)};
    for (std::span<const std::byte>& place : largest) {
      if (next.size() > place.size()) std::swap(next, place);
    }
  }
  return largest;
}

std::vector<StreamedArrays> find_next_weights(const Program& program, const std::byte* weights) {
  std::vector<StreamedArrays> found(program.instructions.size());
  StreamedArrays next;
  for (size_t position = found.size(); position-- > 0;) {
    found[position] = next;
    const auto* launch = std::get_if<Launch>(&program.instructions[position]);
    if (launch == nullptr) continue;
    const StreamedArrays own = largest_weights(program, *launch, weights);
    if (std::ssize(own[0]) >= big_weight_bytes) next = own;
  }
  return found;
}

ArtifactContents read_best(std::span<const std::byte> artifact, const std::string& device,
                           const std::string& entry) {
  const auto pick = [&](const std::vector<Variant>& variants, const auto& code) {
    return pick_variant(variants, device, [&](size_t i, Device on) {
      return runtime_for(on).can_run(on, variants[i], code[i]);
    });
  };
  return read_artifact(artifact, pick, entry);
}

}  // namespace

Executable::Executable(SharedBytes artifact, const std::string& device, const std::string& entry)
    : artifact_(std::move(artifact)),
      contents_(read_best(artifact_.bytes, device, entry)),
      device_(device.empty() ? default_device(variant().architecture) : parse_device(device)),
      next_weights_(find_next_weights(program(), weights().data())) {}

std::vector<std::span<const std::byte>> Executable::own_weights() const {
  if (weights().empty()) return {};
  std::map<int64_t, int64_t> ends;
  for (const Buffer& buffer : program().buffers) {
    if (buffer.kind != Buffer::Kind::Weight) continue;
    ends[buffer.offset] = std::max(ends[buffer.offset], buffer.offset + buffer.bytes);
  }
  std::vector<std::span<const std::byte>> stretches;
  for (auto next = ends.begin(); next != ends.end();) {
    auto [start, end] = std::pair<int64_t, int64_t>(*next);
    for (++next; next != ends.end() && next->first <= round_up(end, cache_line); ++next)
      end = std::max(end, next->second);
    stretches.push_back(weights().subspan(start, end - start));
  }
  return stretches;
}

bool Executable::lacks_weights() const {
  return weights().empty() &&
         std::ranges::any_of(program().buffers, [](const Buffer& b) { return b.bytes > 0; });
}

void Executable::check_weights() const {
  if (weights_are_intact_) return;
  trivet::check_weights(contents_);
  weights_are_intact_ = true;
}

void Executable::prepare() const {
  if (prepared_) return;
  const std::scoped_lock lock(preparing_);
  if (prepared_) return;
  require<InputError>(!lacks_weights(),
                      "the model was saved without its constants: give them with with_constants");
  loaded_ = runtime_for(device_).load(*this);
  check_weights();
  prepared_ = true;
}

}  // namespace trivet::runtime
