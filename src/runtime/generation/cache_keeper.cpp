#include "runtime/generation/cache_keeper.h"

#include <algorithm>
#include <bit>

namespace trivet::runtime {
namespace {

/// So many chats can take turns on one thread.
constexpr size_t fewest_caches = 8;

}  // namespace

bool CacheKeeper::provide(size_t place) {
  Text& text = *queue_[place];
  const size_t pages = pages_for(text.tokens.size());
  if (text.cache.pages.size() < pages) {
    idle_.reserve(std::bit_ceil(idle_.size() + queue_.size()));
    enough_caches_ =
        std::max(enough_caches_, std::clamp(2 * queue_.size(), fewest_caches, most_texts));
    if (text.cache.pages.empty()) inherit(text);
    if (!make_room(place, pages - text.cache.pages.size())) return false;
    pool_.grow(text.cache, pages);
  }
  text.reserve();
  return true;
}

size_t CacheKeeper::known(const Cache& cache, const Text& text) const {
  return cache.shared_length(std::span(text.tokens).first(text.first_wanted()),
                             decoder_.is_long(text.tokens.size()));
}

std::vector<Cache>::const_iterator CacheKeeper::forerunner(const Text& text) const {
  const auto best =
      std::ranges::max_element(idle_, {}, [&](const Cache& cache) { return known(cache, text); });
  // One that would lose most of its tokens is better left for its own text's next turn.
  return best != idle_.end() && 2 * known(*best, text) >= best->ids.size() ? best : idle_.end();
}

size_t CacheKeeper::inheritance(const Text& text) const {
  if (!text.cache.pages.empty()) return 0;
  const auto found = forerunner(text);
  return found == idle_.end() ? 0 : known(*found, text);
}

/// It takes over an idle cache, or shares the pages of any that knows more of it.
void CacheKeeper::inherit(Text& text) {
  auto taken = forerunner(text);
  if (taken == idle_.end() && has_enough_caches()) taken = idle_.begin();
  if (taken != idle_.end()) {
    text.cache = std::move(idle_[taken - idle_.begin()]);
    idle_.erase(taken);
    pool_.cut(text.cache, known(text.cache, text));
  }
  text.cache.is_long = decoder_.is_long(text.tokens.size());
  if (!decoder_.is_paged) return;
  const auto consider = [&](const Cache& other) {
    const size_t pages = known(other, text) / page_length;
    if (pages * page_length > text.cache.ids.size()) pool_.share(text.cache, other, pages);
  };
  std::ranges::for_each(idle_, consider);
  for (const Text* other : queue_) consider(other->cache);
}

bool CacheKeeper::has_enough_caches() const {
  const auto has_pages = [](const Text* text) { return !text->cache.pages.empty(); };
  return idle_.size() + std::ranges::count_if(queue_, has_pages) >= enough_caches_;
}

bool CacheKeeper::make_room(size_t place, size_t pages) {
  if (pool_.free() >= pages) return true;
  // Nobody loses pages for a text that would have to wait all the same.
  size_t at_most = pool_.free();
  for (const Cache& cache : idle_) at_most += cache.pages.size();
  for (size_t other = 0; other < queue_.size(); ++other)
    at_most += yields(other, place) ? queue_[other]->cache.pages.size() : 0;
  while (at_most >= pages && pool_.free() < pages) {
    Cache* cache = victim(place);
    if (cache == nullptr) break;
    // What is left is still good for a beginning.
    pool_.cut(*cache, (cache->pages.size() - 1) * page_length);
    if (!idle_.empty() && idle_.front().pages.empty()) idle_.erase(idle_.begin());
  }
  return pool_.free() >= pages;
}

bool CacheKeeper::yields(size_t other, size_t place) const {
  return other > place || (other < place && !queue_[other]->is_due());
}

Cache* CacheKeeper::victim(size_t place) {
  if (!idle_.empty()) return &idle_.front();
  Text* longest_paused = nullptr;
  Text* youngest = nullptr;
  for (size_t other = 0; other < queue_.size(); ++other) {
    Text* text = queue_[other];
    if (text->cache.pages.empty() || !yields(other, place)) continue;
    youngest = text;
    if (!text->is_due() && (longest_paused == nullptr || text->last_run < longest_paused->last_run))
      longest_paused = text;
  }
  Text* loser = longest_paused != nullptr ? longest_paused : youngest;
  return loser != nullptr ? &loser->cache : nullptr;
}

void CacheKeeper::revise(Text& text) {
  if (text.cache.is_long != decoder_.is_long(text.tokens.size())) pool_.cut(text.cache, 0);
  if (text.error) pool_.cut(text.cache, text.first_wanted());
}

void CacheKeeper::retire(Text& text) {
  pool_.cut(text.cache, text.cache.ids.size());
  if (!text.cache.pages.empty()) idle_.push_back(std::exchange(text.cache, {}));
}

void CacheKeeper::forget_all() {
  for (Cache& cache : idle_) pool_.cut(cache, 0);
  idle_.clear();
  for (Text* text : queue_) pool_.cut(text->cache, 0);
}

}  // namespace trivet::runtime
