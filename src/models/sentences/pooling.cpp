#include "models/sentences/pooling.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

// In each mode, `mask` is [batch, length, 1] of ones and zeros, and the result [batch, 1, width].

Value kept_place(Value mask, ops::Tie end) { return ops::arg_extreme(Op::Max, mask, 1, end); }

Value token_at(Value x, Value place) {
  return ops::gather_elements(x, ops::broadcast_to(place, {x.dim(0), 1, x.dim(2)}), 1);
}

/// Never 0, even if all is padding.
Value total(Value weights) {
  return ops::maximum(ops::sum(weights, {1}), ops::scalar_like(weights, 1e-9));
}

Value first(Value x, Value mask) { return token_at(x, kept_place(mask, ops::Tie::First)); }
Value last(Value x, Value mask) { return token_at(x * mask, kept_place(mask, ops::Tie::Last)); }
Value mean(Value x, Value mask) { return ops::sum(x * mask, {1}) / total(mask); }
Value sum_over_root(Value x, Value mask) {
  return ops::sum(x * mask, {1}) / ops::sqrt(total(mask));
}

Value largest(Value x, Value mask) {
  const Value never = ops::scalar_like(x, -std::numeric_limits<double>::infinity());
  return ops::reduce(Op::Max, ops::select(ops::cast(mask, DType::Bool), x, never), {1});
}

/// The first token that is kept weighs 1, the next 2, and so on.
Value weighted_mean(Value x, Value mask) {
  const Value ranks = ops::coordinate(x, 1) - kept_place(mask, ops::Tie::First) + 1;
  return mean(x, mask * ops::cast(ranks, x.dtype()));
}

struct Mode {
  std::string_view name;
  const char* flag;  ///< Older configs have one of these for each mode, and pool in this order.
  Value (*pool)(Value x, Value mask);
};

constexpr std::array<Mode, 6> modes{{
    {"cls", "pooling_mode_cls_token", first},
    {"max", "pooling_mode_max_tokens", largest},
    {"mean", "pooling_mode_mean_tokens", mean},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", sum_over_root},
    {"weightedmean", "pooling_mode_weightedmean_tokens", weighted_mean},
    {"lasttoken", "pooling_mode_lasttoken", last},
}};

Mode find_mode(const Json& name) {
  std::vector<std::string> names;
  for (const Mode& mode : modes) {
    if (mode.name == name.text()) return mode;
    names.emplace_back(mode.name);
  }
  name.refuse("one of " + list_names(names));
}

std::vector<Mode> read_modes(const Json& config) {
  const Json names = config["pooling_mode"];
  std::vector<Mode> chosen;
  if (names.is_null()) {
    for (const Mode& mode : modes) {
      if (config[mode.flag].is_set()) chosen.push_back(mode);
    }
    return chosen.empty() ? std::vector{Mode{.name = "mean"}} : chosen;
  }
  if (!names.is_list()) return {find_mode(names)};
  if (!names.is_set()) names.refuse("at least one mode");
  for (const Json& name : names.elements()) chosen.push_back(find_mode(name));
  return chosen;
}

}  // namespace

Value pool_tokens(const Json& config, Value states, Value kept) {
  // Nothing needs the width, but a config that lacks it is damaged or missing.
  const Json width = config["word_embedding_dimension"];
  (width.is_null() ? config["embedding_dimension"] : width).count();
  Values parts;
  for (const Mode& mode : read_modes(config)) parts.push_back(pool_tokens(mode.name, states, kept));
  return ops::concat(parts, 1);
}

Value pool_tokens(std::string_view mode, Value states, Value kept) {
  const Value mask = ops::cast(ops::unsqueeze(kept, {2}), states.dtype());
  return ops::squeeze(std::ranges::find(modes, mode, &Mode::name)->pool(states, mask), {1});
}

bool pools_first_token(const Json& config) {
  const auto is_first = [](const Mode& mode) { return mode.pool == first; };
  return !skips_prompt(config) && std::ranges::all_of(read_modes(config), is_first);
}

bool skips_prompt(const Json& config) {
  const Json includes = config["include_prompt"];
  return !includes.is_null() && !includes.flag();
}

}  // namespace trivet::models
