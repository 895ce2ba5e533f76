// Rotary positions: how fast each pair of a head turns, under each scaling that a config can name.
#pragma once

#include <optional>
#include <vector>

#include "io/json.h"

namespace trivet::models {

struct Rotary {
  std::vector<float> frequencies;
  double magnitude = 1;  ///< Of the sines and the cosines.
  /// LongRoPE has other frequencies for a text that is longer than `short_context`.
  std::vector<float> long_frequencies;
  int64_t short_context = 0;
};

struct RotaryConfig {
  Json parameters;  ///< May be null.
  // These two count where it has none of its own.
  double theta;
  double share;  ///< Of a head that turns.
  int64_t head_width;
  int64_t context;
  Json first_context;   ///< The one of the training, if the config has it outside `parameters`.
  bool is_phi = false;  ///< Only Phi turns a part of a head, and it has old names for LongRoPE.
};

Rotary read_rotary(const RotaryConfig& config);

}  // namespace trivet::models
