// Rotary positions: how fast each pair of a head turns, under each scaling that a config can name.
#pragma once

#include <optional>
#include <vector>

#include "io/json.h"
#include "ir/graph/graph.h"

namespace trivet::models {

/// For each position, as [length, pairs].
struct Turns {
  Value cos;
  Value sin;
};

struct Rotary {
  std::vector<float> frequencies;
  double magnitude = 1;  ///< Of the sines and the cosines.
  /// LongRoPE has other frequencies for a text that is longer than `short_context`.
  std::vector<float> long_frequencies;
  int64_t short_context = 0;

  bool is_finite() const;
  /// `text_length` is that of each position's whole text, and may be a scalar.
  Turns turns(Value positions, Value text_length) const;
};

/// YaRN slows the long waves down by `factor`, keeps the short ones, and blends those between.
struct Yarn {
  double factor;
  double first_context;
  // The blend's ends, as the number of waves in the first context.
  double beta_fast = 32;
  double beta_slow = 1;
  bool truncates = true;  ///< Whether those ends are moved out to whole pairs.

  double magnitude(double growth = 1) const;
};

/// The rotation before any scaling.
struct RotaryBase {
  double theta;
  int64_t width;  ///< Of the part of a head that turns.

  bool is_valid() const { return width >= 2 && width % 2 == 0 && width <= 1 << 16 && theta > 1; }
  /// All slowed down by one factor.
  std::vector<float> frequencies(double factor = 1) const;
  std::vector<float> frequencies(const Yarn& yarn) const;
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
