#include "frontend/mxnet/node.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace trivet::mxnet {
namespace {

template <class T>
std::optional<T> parse_number(std::string_view text) {
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2's long integers.
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

[[noreturn]] void refuse(const std::string& name, std::string_view value,
                         std::string_view expected) {
  fail("attribute {} is {}, not {}", quote(name), quote(value), expected);
}

template <class T>
T or_fallback(const std::string& name, std::optional<T> value, std::optional<T> fallback) {
  require(value || fallback, "attribute {} is missing", quote(name));
  return value ? *value : *fallback;
}

/// Annotations, settings for training, and hints to a back end. Any node may have them.
bool is_annotation(std::string_view name) {
  static constexpr std::array endings{"ctx_group",    "lr_mult",   "wd_mult",    "force_mirroring",
                                      "mirror_stage", "workspace", "cudnn_tune", "cudnn_off"};
  return (name.starts_with("__") && name.ends_with("__")) ||
         std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

std::optional<OptionalIntegers> parse_tuple(std::string_view text) {
  constexpr std::string_view separators = "()[], ";
  OptionalIntegers numbers;
  for (size_t start = text.find_first_not_of(separators); start != std::string_view::npos;) {
    const size_t end = text.find_first_of(separators, start);
    const std::string_view word = text.substr(start, end - start);
    numbers.push_back(parse_number<int64_t>(word));
    if (!numbers.back() && word != "None") return std::nullopt;
    start = text.find_first_not_of(separators, end);
  }
  return numbers;
}

NodeReader::NodeReader(Graph& graph, const SymbolNode& node, Values inputs)
    : graph_(graph), node_(node), inputs_(std::move(inputs)) {}

Value NodeReader::stored(size_t index) {
  require(index < inputs_.size(), "input {} is missing", index);
  inputs_taken_ = std::max(inputs_taken_, index + 1);
  return inputs_[index];
}

Values NodeReader::all_stored() {
  require(!inputs_.empty(), "it has no inputs");
  inputs_taken_ = inputs_.size();
  return inputs_;
}

Value NodeReader::input(size_t index) {
  const Value x = stored(index);
  if (!first_float_ && is_float(x.dtype())) first_float_ = x.dtype();
  return ops::upcast(x);
}

Values NodeReader::inputs() {
  Values all = all_stored();
  for (size_t i = 0; i < all.size(); ++i) all[i] = input(i);
  return all;
}

Value NodeReader::rounded(Value result) const {
  const bool was_upcast = first_float_ && is_half(*first_float_) && result.dtype() == DType::F32;
  return was_upcast ? ops::cast(result, *first_float_) : result;
}

std::optional<std::string_view> NodeReader::take(const std::string& name) {
  attributes_taken_.insert(name);
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end() || found->second == "None") return std::nullopt;
  return found->second;
}

std::optional<int64_t> NodeReader::optional_integer(const std::string& name) {
  const std::optional<std::string_view> given = take(name);
  if (!given) return std::nullopt;
  const std::optional<int64_t> value = parse_number<int64_t>(*given);
  if (!value) refuse(name, *given, "an integer");
  return value;
}

int64_t NodeReader::integer(const std::string& name, std::optional<int64_t> fallback) {
  return or_fallback(name, optional_integer(name), fallback);
}

int64_t NodeReader::count(const std::string& name, std::optional<int64_t> fallback, int64_t most) {
  const int64_t value = integer(name, fallback);
  if (value < 1 || value > most) refuse(name, text(name), fmt::format("from 1 to {}", most));
  return value;
}

std::optional<double> NodeReader::optional_real(const std::string& name) {
  const std::optional<std::string_view> given = take(name);
  if (!given) return std::nullopt;
  const std::optional<double> value = parse_number<double>(*given);
  if (!value) refuse(name, *given, "a number");
  return value;
}

double NodeReader::real(const std::string& name, std::optional<double> fallback) {
  return or_fallback(name, optional_real(name), fallback);
}

bool NodeReader::flag(const std::string& name, bool fallback) {
  const std::optional<std::string_view> given = take(name);
  if (!given) return fallback;
  if (given == "True" || given == "true" || given == "1") return true;
  if (given == "False" || given == "false" || given == "0") return false;
  refuse(name, *given, "True or False");
}

std::string_view NodeReader::text(const std::string& name,
                                  std::optional<std::string_view> fallback) {
  return or_fallback(name, take(name), fallback);
}

std::string_view NodeReader::choice(const std::string& name,
                                    std::initializer_list<std::string_view> choices) {
  const std::string_view given = text(name, *choices.begin());
  if (std::ranges::count(choices, given) == 0)
    refuse(name, given, fmt::format("one of those supported: {}", fmt::join(choices, ", ")));
  return given;
}

std::optional<DType> NodeReader::dtype(const std::string& name) {
  const std::optional<std::string_view> given = take(name);
  if (!given) return std::nullopt;
  try {
    return parse_dtype(*given);
  } catch (const InputError&) {
    refuse(name, *given, "an element type");
  }
}

OptionalIntegers NodeReader::optional_integers(const std::string& name) {
  const std::string_view given = text(name, "()");
  const std::optional<OptionalIntegers> numbers = parse_tuple(given);
  if (!numbers) refuse(name, given, "a tuple of integers");
  return *numbers;
}

Integers NodeReader::integers(const std::string& name) {
  Integers numbers;
  for (const std::optional<int64_t> number : optional_integers(name)) {
    if (!number) refuse(name, text(name), "a tuple of integers");
    numbers.push_back(*number);
  }
  return numbers;
}

void NodeReader::ignore(std::initializer_list<const char*> names) {
  attributes_taken_.insert(names.begin(), names.end());
}

void NodeReader::finish() const {
  for (const auto& [name, value] : node_.attributes) {
    require(attributes_taken_.contains(name) || is_annotation(name),
            "attribute {} is not supported", quote(name));
  }
  require(inputs_taken_ == inputs_.size(), "it has {} inputs, and takes only {}", inputs_.size(),
          inputs_taken_);
}

}  // namespace trivet::mxnet
