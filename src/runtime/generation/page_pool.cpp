#include "runtime/generation/page_pool.h"

#include <algorithm>

namespace trivet::runtime {

size_t Cache::shared_length(std::span<const int64_t> text, bool text_is_long) const {
  return is_long == text_is_long ? std::ranges::mismatch(ids, text).in1 - ids.begin() : 0;
}

void PagePool::grow(Cache& cache, size_t pages) {
  for (int64_t page = 0; cache.pages.size() < pages; ++page) {
    if (page == std::ssize(users_)) users_.push_back(0);
    if (users_[page] > 0) continue;
    cache.pages.push_back(page);
    ++users_[page];
    ++used_;
  }
}

void PagePool::cut(Cache& cache, size_t length) {
  length = std::min(length, cache.ids.size());
  if (length % page_length != 0 && users_[cache.pages[length / page_length]] > 1)
    length -= length % page_length;
  cache.ids.resize(length);
  for (; cache.pages.size() > pages_for(length); cache.pages.pop_back()) {
    if (--users_[cache.pages.back()] == 0) --used_;
  }
}

void PagePool::share(Cache& cache, const Cache& other, size_t pages) {
  cut(cache, 0);
  cache.pages.reserve(pages);
  const std::span ids = std::span(other.ids).first(pages * page_length);
  cache.ids.assign(ids.begin(), ids.end());
  for (const int64_t page : std::span(other.pages).first(pages)) {
    cache.pages.push_back(page);
    ++users_[page];
  }
}

}  // namespace trivet::runtime
