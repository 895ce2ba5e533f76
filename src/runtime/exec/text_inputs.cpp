#include "runtime/exec/text_inputs.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>

namespace trivet::runtime {
namespace {

struct Default {
  std::string_view name;
  const char* like;  ///< The input whose shape it has.
  int64_t value;
};

constexpr std::array<Default, 3> defaults{{
    {"token_type_ids", "input_ids", 0},
    {"attention_mask", "input_ids", 1},
    {"decoder_attention_mask", "decoder_input_ids", 1},
}};

bool is_untyped(const Program& program) { return program.operators.contains("UntypedTokens"); }
bool is_text_model(const Program& program) {
  return program.operators.contains("Tokens") || is_untyped(program);
}

const Default* find_default(const Program& program, const std::string& name) {
  const auto* found = std::ranges::find(defaults, name, &Default::name);
  return found != defaults.end() && is_text_model(program) ? found : nullptr;
}

bool is_all_zeros(const Tensor& tensor) {
  const Tensor own = to_device(tensor, {});
  const std::span bytes(static_cast<const std::byte*>(own.data()), own.bytes());
  return std::ranges::all_of(bytes, [](std::byte x) { return x == std::byte{0}; });
}

/// The id, which is part of an operator's name.
std::optional<int64_t> end_token(const Program& program) {
  constexpr std::string_view prefix = "EndToken";
  const auto found = program.operators.lower_bound(std::string(prefix));
  if (found == program.operators.end() || !found->first.starts_with(prefix)) return std::nullopt;
  const std::string_view digits = std::string_view(found->first).substr(prefix.size());
  int64_t id = 0;
  std::from_chars(digits.begin(), digits.end(), id);
  return id;
}

}  // namespace

bool is_optional(const Program& program, const std::string& name) {
  return find_default(program, name) != nullptr;
}

std::optional<Tensor> default_input(const Program& program, const std::string& name,
                                    const NamedTensors& given) {
  const Default* found = find_default(program, name);
  if (found == nullptr || !given.contains(found->like)) return std::nullopt;
  Tensor tensor(DType::I64, given.at(found->like).shape());
  std::ranges::fill(tensor.values<int64_t>(), found->value);
  return tensor;
}

bool is_superfluous(const Program& program, const std::string& name, const Tensor& tensor) {
  if (name != "token_type_ids" || !is_text_model(program)) return false;
  return is_untyped(program) || is_all_zeros(tensor);
}

void end_sentences(const Program& program, const Tensor& ids) {
  const std::optional<int64_t> id = end_token(program);
  if (!id || ids.dtype() != DType::I64 || ids.shape().size() != 2 || ids.size() == 0) return;
  // The last row and the last column, since either axis may count the positions.
  const std::span<int64_t> values = ids.values<int64_t>();
  const int64_t columns = ids.shape()[1];
  std::ranges::fill(values.last(columns), *id);
  for (int64_t end = columns; end <= ids.size(); end += columns) values[end - 1] = *id;
}

}  // namespace trivet::runtime
