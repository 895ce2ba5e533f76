#include "models/gguf/rotary.h"

#include <algorithm>
#include <cmath>

#include "models/gguf/weights.h"
#include "support/error.h"

namespace trivet::models {
namespace {

RotaryBase read_base(GgufContents& file, const std::string& key, const Decoder& decoder) {
  const RotaryBase base{file[key].number_or(10000),
                        file["rope.dimension_count"].count_or(decoder.head_width)};
  require(base.is_valid() && base.width <= decoder.head_width,
          "it cannot turn {} of a head's {} elements in pairs, with a base of {}", base.width,
          decoder.head_width, base.theta);
  return base;
}

Rotary read_yarn(GgufContents& file, const RotaryBase& base, double factor, int64_t first_context) {
  file.expect_if_given("rope.scaling.yarn_ext_factor", 1);
  const Yarn yarn{.factor = factor,
                  .first_context = static_cast<double>(first_context),
                  .beta_fast = file["rope.scaling.yarn_beta_fast"].number_or(Yarn().beta_fast),
                  .beta_slow = file["rope.scaling.yarn_beta_slow"].number_or(Yarn().beta_slow),
                  .truncates = file["rope.scaling.yarn_truncate"].flag_or(true)};
  return {base.frequencies(yarn), yarn.magnitude()};
}

/// The scalings that a file gives by keys.
Rotary read_scaled(GgufContents& file, const RotaryBase& base, int64_t first_context) {
  const GgufValue type = file["rope.scaling.type"];
  const std::string_view name = type.text_or("linear");
  const double given =
      file["rope.scaling.factor"].number_or(file["rope.scale_linear"].number_or(0));
  const double factor = given == 0 || name == "none" ? 1 : given;
  if (name == "yarn") return read_yarn(file, base, factor, first_context);
  if (name != "none" && name != "linear" && name != "longrope")
    type.refuse(R"(one of "none", "linear", "yarn" and "longrope")");
  return {base.frequencies(factor)};
}

/// Divides each by its own factor, from a tensor.
std::vector<float> slowed(std::vector<float> frequencies, GgufContents& file,
                          const std::string& name) {
  const Tensor factors = read_gguf_floats(file, name, std::ssize(frequencies));
  std::ranges::transform(frequencies, factors.values<float>(), frequencies.begin(), std::divides());
  return frequencies;
}

}  // namespace

Rotary read_gguf_rotary(GgufContents& file, const Decoder& decoder) {
  const int64_t first_context =
      file["rope.scaling.original_context_length"].count_or(decoder.context);
  Rotary rotary = read_scaled(file, read_base(file, "rope.freq_base", decoder), first_context);
  rotary.magnitude *= file["rope.scaling.attn_factor"].number_or(1);
  if (file.has_tensor("rope_factors_long.weight") ||
      file["rope.scaling.type"].text_or("") == "longrope") {
    rotary.long_frequencies = slowed(rotary.frequencies, file, "rope_factors_long.weight");
    rotary.frequencies = slowed(rotary.frequencies, file, "rope_factors_short.weight");
    rotary.short_context = first_context;
  } else if (file.has_tensor("rope_freqs.weight")) {  // The converter has worked out Llama 3's.
    rotary.frequencies = slowed(rotary.frequencies, file, "rope_freqs.weight");
  }
  require(rotary.is_finite(), "its rotary scaling gives a frequency that is not finite");
  return rotary;
}

Rotary read_gguf_window_rotary(GgufContents& file, const Decoder& decoder) {
  return {read_base(file, "rope.freq_base_swa", decoder).frequencies()};
}

}  // namespace trivet::models
