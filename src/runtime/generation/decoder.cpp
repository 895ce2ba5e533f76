#include "runtime/generation/decoder.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <numeric>

#include "format/generation.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// A prompt runs in pieces of so many tokens. Longer ones would take more memory, and be no faster.
constexpr size_t chunk_tokens = 256;
/// Settling takes some system calls for each layer, so it is done once in so many tokens.
constexpr size_t settled_every = 256;

std::span<int64_t> resized(Tensor& vector, size_t length) {
  if (vector.dtype() != DType::I64 || vector.size() != length)
    vector = Tensor(DType::I64, {static_cast<int64_t>(length)});
  return vector.values<int64_t>();
}

}  // namespace

Decoder::Decoder(std::shared_ptr<const Model::Core> core) : model(std::move(core)) {
  const Program& program = model->program;
  const std::span symbols = std::span(program.sizes).first(program.symbol_count);
  capacity = std::ranges::find(symbols, generation::capacity, &DimSlot::name) - symbols.begin();
  context = count(generation::key::context);
  short_context = count(generation::key::short_context);
  if (short_context == 0) short_context = context;
  if (program.outputs.size() == 1 && program.outputs[0].shape.size() == 2)
    vocabulary = program.sizes[program.outputs[0].shape[1]].value;
  require(std::ranges::equal(program.inputs, generation::inputs, {}, &Port::name) &&
              capacity < symbols.size() && vocabulary > 0 && vocabulary <= INT32_MAX && context > 0,
          "the model's entry point {} is not a decoder's", quote(generation::entry));
}

std::vector<double> Decoder::numbers(const char* key) const {
  std::vector<double> all;
  const auto found = model->executable.metadata().find(key);
  if (found == model->executable.metadata().end()) return all;
  const std::string_view text = found->second;
  for (const char* next = text.begin(); next < text.end(); ++next) {
    const auto [end, error] = std::from_chars(next, text.end(), all.emplace_back());
    require(error == std::errc(), "the artifact is damaged: its {} is no number", key);
    next = end;
  }
  return all;
}

double Decoder::number(const char* key, double otherwise) const {
  const std::vector<double> all = numbers(key);
  return all.empty() ? otherwise : all[0];
}

int64_t Decoder::count(const char* key) const {
  const double value = number(key, 0);
  return value > 0 ? static_cast<int64_t>(std::min<double>(value, max_symbol_value)) : 0;
}

TextCache::TextCache(const Decoder& decoder)
    : decoder_(decoder), state_(decoder.model->program), inputs_(generation::inputs.size()) {}

size_t TextCache::shared_length(std::span<const int64_t> text) const {
  if (is_long_ != (std::ssize(text) > decoder_.short_context)) return 0;
  return std::ranges::mismatch(ids_, text).in1 - ids_.begin();
}

void TextCache::score(std::span<const int64_t> text, std::span<float> scores,
                      const RunOptions& options) {
  const size_t first_scored = text.size() - (scores.size() / decoder_.vocabulary);
  ids_.resize(std::min(shared_length(text), first_scored));
  is_long_ = std::ssize(text) > decoder_.short_context;
  if (std::ssize(text) > capacity_) {
    // It doubles, since each size has its own plans.
    const size_t wanted = std::bit_ceil(std::max<size_t>(text.size(), generation::first_capacity));
    ids_.reserve(wanted);
    capacity_ = static_cast<int64_t>(wanted);
    state_.lengthen(decoder_.capacity, capacity_);
  }
  for (size_t chunks = ceil_div(text.size() - ids_.size(), chunk_tokens); chunks > 0; --chunks) {
    const size_t end = ids_.size() + ceil_div(text.size() - ids_.size(), chunks);
    const size_t rows = end - std::clamp(first_scored, ids_.size(), end);
    run(text, end, scores.first(rows * decoder_.vocabulary), options);
    scores = scores.subspan(rows * decoder_.vocabulary);
  }
}

void TextCache::run(std::span<const int64_t> text, size_t end, std::span<float> scores,
                    const RunOptions& options) {
  const std::span ids = text.subspan(ids_.size(), end - ids_.size());
  const auto count_from = [](size_t first, std::span<int64_t> to) {
    std::iota(to.begin(), to.end(), first);
  };
  const size_t rows = scores.size() / decoder_.vocabulary;
  std::ranges::copy(ids, resized(inputs_[0], ids.size()).begin());
  count_from(ids_.size(), resized(inputs_[1], ids.size()));
  count_from(ids.size() - rows, resized(inputs_[2], rows));
  count_from(text.size(), resized(inputs_[3], 1));

  const Model::Core& model = *decoder_.model;
  const std::vector<Tensor> outputs = model.with_run(options, &state_, [&](Run& run) {
    state_.mend();  // A run writes only past the tokens that the cache has.
    run.destination = std::as_writable_bytes(scores);
    Model::RandomKeys none;
    return model.perform(none, run, inputs_);
  });
  state_.commit();
  if (!outputs.empty()) {
    require(outputs[0].bytes() == scores.size_bytes(), "the decoder gives the wrong rows");
    std::ranges::copy(outputs[0].values<float>(), scores.begin());
  }
  if (end >= settled_ + settled_every && model.executable.device().is_host()) {
    state_.settle(static_cast<double>(end) / static_cast<double>(capacity_));
    settled_ = end;
  }
  ids_.insert(ids_.end(), ids.begin(), ids.end());
}

}  // namespace trivet::runtime
