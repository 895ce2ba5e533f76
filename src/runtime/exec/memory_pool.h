// The VM's allocator. Memory that is given back is used again at once, so a loop runs in flat
// memory, and it is kept from one run to the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/exec/arena.h"

namespace trivet::runtime {

class MemoryPool {
 public:
  struct Piece {
    std::byte* memory = nullptr;
    int64_t bytes = 0;
    size_t chunk = 0;
  };

  explicit MemoryPool(Allocator allocator = {}) : allocator_(std::move(allocator)) {}

  /// At least `bytes`, with the allocator's alignment.
  Piece take(int64_t bytes);
  void give_back(Piece piece);

  /// Frees all pieces. If the pool had to grow, it becomes one chunk of its whole size.
  void reset();

  /// The most that was taken at one time since the last reset.
  int64_t peak_bytes() const { return peak_; }

 private:
  void add_chunk(int64_t bytes);

  Allocator allocator_;
  std::vector<std::shared_ptr<std::byte>> chunks_;
  std::vector<Piece> free_;  ///< By chunk, then by address. None touches the next.
  int64_t capacity_ = 0;
  int64_t taken_ = 0;
  int64_t peak_ = 0;
};

}  // namespace trivet::runtime
