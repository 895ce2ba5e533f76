#include "runtime/sample_inputs.h"

#include <algorithm>
#include <limits>
#include <random>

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
  return inputs;
}

}  // namespace trivet::runtime
