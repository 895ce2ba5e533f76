#include "runtime/exec/memory_pool.h"

#include <algorithm>
#include <utility>

namespace trivet::runtime {
namespace {

constexpr int64_t least_chunk_bytes = 256 << 10;

auto place_of(const MemoryPool::Piece& piece) { return std::pair(piece.chunk, piece.memory); }

bool touches(const MemoryPool::Piece& first, const MemoryPool::Piece& second) {
  return first.chunk == second.chunk && first.memory + first.bytes == second.memory;
}

}  // namespace

// The lowest gap that fits keeps the pieces close together, and so in cache.
MemoryPool::Piece MemoryPool::take(int64_t bytes) {
  bytes = round_up(std::max<int64_t>(bytes, 1), allocator_.alignment);
  auto gap = std::ranges::find_if(free_, [&](const Piece& it) { return it.bytes >= bytes; });
  if (gap == free_.end()) {
    // Doubling keeps the chunks few. On the host, pages that are never touched cost nothing.
    add_chunk(std::max({bytes, capacity_, least_chunk_bytes}));
    gap = free_.end() - 1;
  }
  const Piece piece{gap->memory, bytes, gap->chunk};
  gap->memory += bytes;
  gap->bytes -= bytes;
  if (gap->bytes == 0) free_.erase(gap);
  taken_ += bytes;
  peak_ = std::max(peak_, taken_);
  return piece;
}

void MemoryPool::give_back(Piece piece) {
  taken_ -= piece.bytes;
  auto next = std::ranges::upper_bound(free_, place_of(piece), {}, place_of);
  if (next != free_.end() && touches(piece, *next)) {
    piece.bytes += next->bytes;
    next = free_.erase(next);
  }
  if (next != free_.begin() && touches(*(next - 1), piece)) {
    (next - 1)->bytes += piece.bytes;
  } else {
    free_.insert(next, piece);
  }
}

void MemoryPool::reset() {
  taken_ = peak_ = 0;
  free_.clear();
  if (chunks_.size() == 1) free_.push_back({chunks_[0].get(), capacity_, 0});
  if (chunks_.size() <= 1) return;
  chunks_.clear();
  add_chunk(std::exchange(capacity_, 0));
}

void MemoryPool::add_chunk(int64_t bytes) {
  chunks_.push_back(allocator_.allocate(bytes));
  capacity_ += bytes;
  free_.push_back({chunks_.back().get(), bytes, chunks_.size() - 1});
}

}  // namespace trivet::runtime
