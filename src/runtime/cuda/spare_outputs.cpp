// A dropped output rests behind an event that covers all the GPU's streams, and serves a later run
// once that has happened. A run waits for other streams only if 64 MiB, or the outputs of 64 runs,
// are resting. Drivers before 555 (CUDA 12.5) lack that event, so there every reuse follows a wait.
#include "runtime/cuda/spare_outputs.h"

namespace trivet::runtime {
namespace {

using cu::driver;

/// Idle blocks beyond this are freed once they fail to serve, and resting ones are waited for.
constexpr int64_t most_spare_bytes = 64 << 20;
constexpr size_t most_batches = 64;

int64_t bytes_in(const auto& blocks) {
  int64_t total = 0;
  for (const auto& [key, memory] : blocks) total += key.first;
  return total;
}

bool has_happened(cu::Event event) {
  return event != nullptr && driver().query_event.unchecked(event) == cu::Result::Success;
}

}  // namespace

void SpareOutputs::put(int64_t bytes, std::shared_ptr<std::byte> memory) {
  const std::pair key(bytes, memory.get());
  const std::scoped_lock lock(dropped_mutex_);
  dropped_.emplace(key, std::move(memory));
}

std::shared_ptr<std::byte> SpareOutputs::take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  fence_dropped();
  reclaim();
  const auto found = idle_.lower_bound({bytes, nullptr});
  if (found != idle_.end() && found->first.first == bytes) {
    return std::move(idle_.extract(found).mapped());
  }
  if (bytes_in(idle_) > most_spare_bytes) idle_.clear();
  return nullptr;
}

void SpareOutputs::clear() {
  const std::scoped_lock lock(mutex_);
  fence_dropped();
  resting_.clear();
  idle_.clear();
}

// One fence serves all that was dropped since the last run.
void SpareOutputs::fence_dropped() {
  Blocks blocks;
  {
    const std::scoped_lock lock(dropped_mutex_);
    blocks.swap(dropped_);
  }
  if (!blocks.empty()) resting_.push_back({gpu_.fence(), std::move(blocks)});
}

void SpareOutputs::reclaim() {
  for (; !resting_.empty() && has_happened(resting_.front().fence.get()); resting_.pop_front()) {
    idle_.merge(resting_.front().blocks);
  }
  if (!is_backed_up()) return;
  driver().wait_for_context();
  for (Batch& batch : resting_) idle_.merge(batch.blocks);
  resting_.clear();
}

// The newest batch has had no time yet. If it counted, large outputs would wait in every run.
bool SpareOutputs::is_backed_up() const {
  int64_t bytes = 0;
  for (size_t i = 0; i + 1 < resting_.size(); ++i) bytes += bytes_in(resting_[i].blocks);
  return bytes > most_spare_bytes || resting_.size() > most_batches;
}

}  // namespace trivet::runtime
