#include "runtime/generation/scheduler.h"

#include <algorithm>

#include "platform/denormals.h"

namespace trivet::runtime {
namespace {

/// In one run. More would take more memory, and be no faster.
constexpr size_t prompt_tokens = 256;
/// Texts that are being decoded get a token for each run, so runs are then shorter.
constexpr size_t prompt_tokens_in_company = 128;
/// What a long prompt keeps for itself, when later short ones overtake it.
constexpr size_t least_chunk = 64;

bool is_decoding(const Text* text) { return text->is_due() && text->pending() == 1; }

/// The first of the fewest equal chunks that have at most `most` tokens.
size_t even_chunk(size_t tokens, size_t most) {
  const size_t chunks = (tokens + most - 1) / most;
  return (tokens + chunks - 1) / chunks;
}

}  // namespace

GeneratorTotals Scheduler::totals() const {
  GeneratorTotals all = totals_;
  all.cache_bytes = static_cast<int64_t>(caches_.pool().peak()) * decoder_.page_bytes;
  return all;
}

void Scheduler::add(Text& text) {
  if (text.is_queued || text.finish != Finish::NotYet) return;
  queue_.push_back(&text);
  text.is_queued = true;
}

void Scheduler::remove(Text& text) {
  if (!std::exchange(text.is_queued, false)) return;
  std::erase(queue_, &text);
  for (Part& part : parts_) {
    if (part.text == &text) part.text = nullptr;
  }
  caches_.retire(text);
  text.sampler.reset();
  text.lookup.reset();
}

void Scheduler::plan(Batch& batch) {
  choose_parts();
  choose_drafts();
  batch.clear();
  size_t rows = 0;
  for (size_t i = 0; i < parts_.size(); ++i) {
    Part& part = parts_[i];
    part.first_row = rows;
    part.rows = batch.add(*part.text, part.count, drafts_[i]);
    rows += part.rows;
  }
}

/// A run has a token of each text that is being decoded, whole prompts as far as they fit, and a
/// chunk of one that does not.
void Scheduler::choose_parts() {
  parts_.clear();
  size_t room = std::ranges::any_of(queue_, is_decoding) ? prompt_tokens_in_company : prompt_tokens;
  std::optional<size_t> chunked;
  bool others_wait = false;
  const size_t most = decoder_.is_paged ? most_texts : 1;
  for (size_t place = 0; place < queue_.size() && parts_.size() < most; ++place) {
    Text& text = *queue_[place];
    const auto fits = [&] { return text.pending() <= std::max<size_t>(room, 1); };
    // A chat's next turn is as short as what it adds. The far end of a long queue is not searched.
    const auto will_fit = [&] {
      return place < most_texts && text.pending() - caches_.inheritance(text) <= room;
    };
    if (!text.is_due() || (!fits() && (chunked || room == 0) && !will_fit())) continue;
    if (!has_pages(place, others_wait)) continue;
    if (!fits()) chunked = parts_.size();
    parts_.push_back({&text, fits() ? text.pending() : std::min(room, least_chunk)});
    if (text.pending() > 1) room -= parts_.back().count;
  }
  if (!chunked) return;
  Part& part = parts_[*chunked];
  part.count = even_chunk(part.text->pending(), part.count + room);
}

/// Once a text waits for memory, no later one starts, since it would only lose its pages again.
bool Scheduler::has_pages(size_t place, bool& others_wait) {
  if (others_wait && queue_[place]->cache.pages.empty()) return false;
  const bool is_provided = caches_.provide(place);
  others_wait |= !is_provided;
  return is_provided;
}

void Scheduler::choose_drafts() {
  drafts_.assign(parts_.size(), {});
  const auto is_step = [](const Part& part) { return part.text->pending() == 1; };
  may_draft_ = !parts_.empty() && parts_.size() <= DraftBudget::largest_batch &&
               std::ranges::all_of(parts_, is_step);
  if (!may_draft_) return;
  for (size_t i = 0; i < parts_.size(); ++i) {
    Text& text = *parts_[i].text;
    if (!text.lookup) continue;
    // The last token of a text needs no run, and a draft is not worth a page.
    size_t end = std::min(text.limit - 1, text.cache.pages.size() * page_length);
    if (!text.cache.is_long) end = std::min<size_t>(end, decoder_.short_context);
    drafts_[i] = text.lookup->draft(text.tokens, end - text.tokens.size());
  }
  budget_.trim(drafts_);
}

void Scheduler::commit(Batch& batch, double seconds) {
  if (parts_.empty()) return;
  may_draft_ ? budget_.record(parts_.size(), batch.tokens(), seconds) : budget_.skip();
  const auto width = static_cast<size_t>(decoder_.vocabulary);
  Team().run(std::ssize(parts_), [&](const Team::Turn& turn) {
    const KeepDenormals keep;  // So that all threads draw alike.
    for (int64_t i = turn.first; i < turn.first + turn.count; ++i) {
      Part& part = parts_[i];
      const std::span scores = batch.scores().subspan(part.first_row * width, part.rows * width);
      if (part.text != nullptr)
        part.accepted = part.text->absorb(part.count, drafts_[i], scores, width);
    }
  });
  ++totals_.runs;
  totals_.tokens += static_cast<int64_t>(batch.tokens());
  for (const Draft& draft : drafts_) totals_.drafted += static_cast<int64_t>(draft.length);
  for (const Part& part : parts_) {
    totals_.accepted += static_cast<int64_t>(part.accepted);
    if (part.text == nullptr) continue;
    part.text->last_run = totals_.runs;
    part.text->finish == Finish::NotYet ? caches_.revise(*part.text) : remove(*part.text);
  }
}

void Scheduler::forget_caches() {
  parts_.clear();
  caches_.forget_all();
}

}  // namespace trivet::runtime
