#include "runtime/executable.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "runtime/card_engine.h"
#include "runtime/card_model.h"
#include "runtime/cpu_engine.h"
#include "runtime/thread_pool.h"
#include "runtime/variants.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// Above a bias or a norm's scale, which would distract the prefetch from the matrix after them.
constexpr int64_t big_weight_bytes = 16 << 10;

std::vector<std::span<const std::byte>> find_next_weights(const Program& program,
                                                          const std::byte* weights) {
  std::vector<std::span<const std::byte>> found(program.instructions.size());
  std::span<const std::byte> next;
  for (size_t position = found.size(); position-- > 0;) {
    found[position] = next;
    const auto* launch = std::get_if<Launch>(&program.instructions[position]);
    if (launch == nullptr) continue;
    int64_t largest = big_weight_bytes - 1;
    for (const BufferRegister index : launch->buffers) {
      const Buffer& buffer = program.buffers[index];
      if (buffer.kind != Buffer::Kind::Weight || buffer.bytes <= largest) continue;
      largest = buffer.bytes;
      next = {weights + buffer.offset, static_cast<size_t>(buffer.bytes)};
    }
  }
  return found;
}

/// Maps all pages now, on all threads. Left to the first run, they would fault in a few at a time,
/// and the kernels' prefetches, which never fault, would be dropped. That is what happens before
/// Linux 5.14, which refuses the request.
void page_in(std::span<const std::byte> bytes) {
  constexpr int populate_read = 22;  // MADV_POPULATE_READ, which older headers lack.
  constexpr int64_t piece = 8 << 20;
  const auto into_page = static_cast<int64_t>(reinterpret_cast<uintptr_t>(bytes.data()) %
                                              static_cast<uintptr_t>(getpagesize()));
  std::byte* start = const_cast<std::byte*>(bytes.data()) - into_page;
  const int64_t size = into_page + std::ssize(bytes);
  parallel_for(ceil_div(size, piece), [&](int64_t i) {
    madvise(start + (i * piece), std::min(piece, size - (i * piece)), populate_read);
  });
}

Device choose_device(const Variant& variant, const std::string& name) {
  if (!name.empty()) return parse_device(name);
  return is_for_card(variant) ? Device{0} : Device{};
}

}  // namespace

Executable::Executable(SharedBytes artifact, const std::string& device)
    : artifact_(std::move(artifact)),
      contents_(read_artifact(artifact_.bytes, device)),
      device_(choose_device(variant(), device)),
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

void Executable::prepare() const {
  if (prepared_) return;
  const std::scoped_lock lock(preparing_);
  if (prepared_) return;
  require<InputError>(!lacks_weights(),
                      "the model was saved without its constants: give them with with_constants");
  if (device_.is_host()) {
    prepare_cpu();
  } else {
    on_card_ = std::make_shared<const CardModel>(*this);
  }
  prepared_ = true;
}

std::unique_ptr<Engine> Executable::make_engine() const {
  return device_.is_host() ? make_cpu_engine(*this) : make_card_engine(*this);
}

void Executable::prepare_cpu() const {
  if (!missing_features(variant()).empty()) refuse_cpu(all_variants());
  if (!program().kernels.empty()) load_code();
  for (const std::span<const std::byte> stretch : own_weights()) page_in(stretch);
}

void Executable::load_code() const {
  const SharedObject& code = code_.emplace(contents_.code);
  kernels_.clear();
  for (const std::string& name : program().kernels) {
    kernels_.push_back(reinterpret_cast<KernelFunction>(code.find(name)));
  }
}

}  // namespace trivet::runtime
