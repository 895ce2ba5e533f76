// Large blocks of memory, on the host or on a GPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "platform/pages.h"
#include "support/memory.h"

namespace trivet::runtime {

struct Allocator {
  std::function<std::shared_ptr<std::byte>(int64_t bytes)> allocate = allocate_pages;
  int64_t alignment = cache_line;  ///< Of the values that share a block.
};

/// One block, as large as the largest request so far. Plans for all shapes share it.
class Arena {
 public:
  explicit Arena(Allocator allocator) : allocator_(std::move(allocator)) {}

  /// The contents do not survive growth.
  std::byte* reserve(int64_t bytes) {
    if (!memory_ || bytes > capacity_) {
      memory_.reset();  // Never hold the old block and the new at once.
      memory_ = allocator_.allocate(bytes);
      capacity_ = bytes;
    }
    return memory_.get();
  }

 private:
  Allocator allocator_;
  std::shared_ptr<std::byte> memory_;
  int64_t capacity_ = 0;
};

}  // namespace trivet::runtime
