#include "runtime/generation/batch.h"

#include <algorithm>
#include <bit>

#include "support/error.h"

namespace trivet::runtime {
namespace {

/// The memory for more rows of scores than this is not kept for runs that need less.
constexpr int64_t most_kept_rows = 64;

}  // namespace

Batch::Batch(const Decoder& decoder, size_t page_limit)
    : decoder_(decoder), page_limit_(page_limit), inputs_(decoder.model->program.inputs.size()) {}

void Batch::clear() {
  for (std::vector<int64_t>& list : lists_) list.clear();
}

size_t Batch::add(const Text& text, size_t count, const Draft& draft) {
  auto& [ids, positions, wanted, lengths, starts, pages] = lists_;
  const size_t rows_before = wanted.size();
  const size_t length = text.tokens.size();
  const size_t end = text.cache.ids.size() + count + draft.length;
  for (size_t position = text.cache.ids.size(); position < end; ++position) {
    if (position >= text.first_wanted()) wanted.push_back(std::ssize(ids));
    ids.push_back(position < length ? text.tokens[position] : draft.ids[position - length]);
    positions.push_back(static_cast<int64_t>(position));
    lengths.push_back(static_cast<int64_t>(length));
    starts.push_back(std::ssize(pages));
  }
  const std::span own = std::span(text.cache.pages).first(pages_for(end));
  pages.insert(pages.end(), own.begin(), own.end());
  return wanted.size() - rows_before;
}

std::span<float> Batch::scores() {
  return scores_.values<float>().first(lists_[generation::Wanted].size() * decoder_.vocabulary);
}

State& Batch::state_for_run() {
  const std::vector<int64_t>& pages = lists_[generation::Pages];
  if (!decoder_.is_paged) {
    for (const int64_t page : std::span(pages).subspan(1)) states_.erase(page);
  }
  const int64_t key = decoder_.is_paged ? 0 : pages[0];
  return states_.try_emplace(key, decoder_.model->program).first->second;
}

void Batch::fill_inputs() {
  if (!decoder_.is_paged) lists_[generation::Lengths].resize(1);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].dtype() != DType::I64 || inputs_[i].size() != std::ssize(lists_[i]))
      inputs_[i] = Tensor(DType::I64, {std::ssize(lists_[i])});
    std::ranges::copy(lists_[i], inputs_[i].values<int64_t>().begin());
  }
  const int64_t rows = std::max<int64_t>(std::ssize(lists_[generation::Wanted]), 1);
  const int64_t room = scores_.shape()[0];
  if (room < rows || room > std::max(rows, most_kept_rows))
    scores_ = Tensor(DType::F32, {rows, decoder_.vocabulary});
}

void Batch::run(const RunOptions& options) {
  fill_inputs();
  State& state = state_for_run();
  const std::vector<int64_t>& pages = lists_[generation::Pages];
  const size_t reach = decoder_.is_paged ? std::ranges::max(pages) + 1 : pages.size();
  // It goes by doubles, since each size has its own plans.
  const size_t capacity = std::min(std::bit_ceil(reach), page_limit_);
  state.lengthen(decoder_.capacity, static_cast<int64_t>(capacity * page_length));

  const Model::Core& model = *decoder_.model;
  const std::vector<Tensor> outputs = model.with_run(options, &state, [&](Run& run) {
    state.mend();
    run.destination = std::as_writable_bytes(scores());
    Model::RandomKeys none;
    return model.perform(none, run, inputs_);
  });
  state.commit();
  if (!outputs.empty()) {
    require(outputs[0].bytes() == scores().size_bytes(), "the decoder gives the wrong rows");
    std::ranges::copy(outputs[0].values<float>(), scores().begin());
  }
  // Settling takes some system calls for each layer, so it is done once for each new page.
  if (reach - 1 > settled_ && model.executable.device().is_host()) {
    settled_ = reach - 1;
    state.settle(static_cast<double>(settled_) / static_cast<double>(capacity));
  }
}

}  // namespace trivet::runtime
