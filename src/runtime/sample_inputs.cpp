#include "runtime/sample_inputs.h"

#include <algorithm>
#include <limits>
#include <random>

#include "format/generation.h"
#include "runtime/exec/state.h"
#include "runtime/exec/text_inputs.h"
#include "support/coerce.h"
#include "support/dtype.h"

namespace trivet::runtime {
namespace {

/// Takes raw bits from the generator: the standard's distributions differ between libraries.
template <class T>
void fill(std::span<T> values, const Port& port, std::mt19937_64& random) {
  std::ranges::fill(values, static_cast<T>(1));
  if constexpr (!std::is_integral_v<T>) {
    if (is_mask(port.name)) return;
    for (T& value : values)
      value = static_cast<T>((static_cast<double>(random() >> 40) / (1 << 23)) - 1);
  } else if (is_integer(port.dtype) && port.index_limit > 0) {
    const uint64_t last = std::min<uint64_t>(port.index_limit - 1, std::numeric_limits<T>::max());
    for (T& value : values) value = static_cast<T>(random() % (last + 1));
  }
}

/// Makes each sentence as long as it can be. `tokens` has an element for each of their tokens.
void fill_lengths(const Tensor& lengths, const Tensor& tokens) {
  if (lengths.dtype() != DType::I64 || lengths.size() == 0) return;
  std::ranges::fill(lengths.values<int64_t>(), tokens.size() / lengths.size());
}

/// Makes a decoder's tokens the end of one text that fills the listed pages. Those are all the same
/// page, since a fresh state has no other.
void fill_one_text(const Program& program, const std::vector<Tensor>& inputs) {
  const auto is_ids = [](const Tensor& x) { return x.dtype() == DType::I64; };
  if (!std::ranges::equal(program.inputs, generation::inputs, {}, &Port::name) ||
      !std::ranges::all_of(inputs, is_ids))
    return;
  const auto values = [&](generation::Input input) { return inputs[input].values<int64_t>(); };
  int64_t length = inputs[generation::Pages].size() * generation::page_length;
  if (const int64_t limit = program.inputs[generation::Positions].index_limit; limit > 0)
    length = std::min(length, limit);
  int64_t position = length - inputs[generation::Positions].size();
  for (int64_t& x : values(generation::Positions)) x = std::max<int64_t>(position++, 0);
  std::ranges::fill(values(generation::Lengths), length);
  std::ranges::fill(values(generation::Starts), 0);
  std::ranges::fill(values(generation::Pages), 0);
}

}  // namespace

std::vector<Tensor> sample_inputs(const Program& program, std::span<const int64_t> symbols) {
  std::mt19937_64 random;
  std::vector<Tensor> inputs;
  for (const Port& port : given_inputs(program)) {
    std::vector<int64_t> shape;
    shape.reserve(port.shape.size());
    for (const DimRegister size : port.shape)
      shape.push_back(size_at_start(program, symbols, size));
    const Tensor& tensor = inputs.emplace_back(port.dtype, std::move(shape));
    dispatch(port.dtype, [&]<class T>(T) { fill(tensor.values<T>(), port, random); });
    if (port.name == "input_ids") end_sentences(program, tensor);
    if (port.name.ends_with("valid_length") && inputs.size() > 1)
      fill_lengths(tensor, inputs.end()[-2]);
  }
  fill_one_text(program, inputs);
  return inputs;
}

}  // namespace trivet::runtime
