// Who has which pages of a decoder's keys and values. The bytes themselves are the batch's.
#pragma once

#include <span>
#include <vector>

#include "format/generation.h"

namespace trivet::runtime {

inline constexpr size_t page_length = generation::page_length;

inline size_t pages_for(size_t tokens) { return (tokens + page_length - 1) / page_length; }

/// The keys and values of the beginning of a text.
struct Cache {
  /// How many of the first tokens of a text it has.
  size_t shared_length(std::span<const int64_t> text, bool text_is_long) const;

  std::vector<int64_t> ids;
  std::vector<int64_t> pages;  ///< There may be more than the ids need.
  bool is_long = false;        ///< Whether they are of a text past the decoder's `short_context`.
};

/// Caches that begin alike may share pages. Those are full, and so are never written again.
class PagePool {
 public:
  explicit PagePool(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t free() const { return limit_ - used_; }
  /// The most that have been used at one time.
  size_t peak() const { return users_.size(); }

  /// Gives a cache so many `pages` in all, for which enough must be free. It takes the lowest, so
  /// that no more memory is touched than is needed.
  void grow(Cache& cache, size_t pages);
  /// Leaves it at most `length` ids, and only their pages. It can be written from its end on.
  void cut(Cache& cache, size_t length);
  /// Makes `cache` that of the first full `pages` of another.
  void share(Cache& cache, const Cache& other, size_t pages);

 private:
  size_t limit_;
  size_t used_ = 0;
  std::vector<int64_t> users_;  ///< Of each page that has ever had any.
};

}  // namespace trivet::runtime
