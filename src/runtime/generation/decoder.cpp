#include "runtime/generation/decoder.h"

#include <algorithm>
#include <charconv>

#include "format/generation.h"
#include "support/error.h"

namespace trivet::runtime {
namespace {

/// 0 if the states are not those of a cache.
int64_t bytes_of_a_page(const Program& program, DimRegister capacity) {
  double total = 0;
  for (const StateSlot& state : program.states) {
    auto bytes = static_cast<double>(size_of(state.now.dtype));
    for (const DimRegister size : state.now.shape)
      bytes *= size == capacity ? generation::page_length : program.sizes[size].value;
    total += bytes;
  }
  return total > 0 && total <= max_allocation ? static_cast<int64_t>(total) : 0;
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
  page_bytes = bytes_of_a_page(program, capacity);
  is_paged = std::ranges::equal(program.inputs, generation::inputs, {}, &Port::name);
  const bool is_known =
      is_paged || std::ranges::equal(program.inputs, generation::unpaged_inputs, {}, &Port::name);
  require(is_known && capacity < symbols.size() && page_bytes > 0 && vocabulary > 0 &&
              vocabulary <= INT32_MAX && context > 0,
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

}  // namespace trivet::runtime
