// A batch of sentences, as the layers see it. Their states are [batch, length, width], or
// [1, total, width] where the batch is packed.
#pragma once

#include "models/sentences/packing.h"
#include "ops/nn/attention.h"

namespace trivet::models {

/// Which tokens a layer's attention computes, and which keys each of those sees.
struct Mask {
  ops::AttentionOptions options;
  Value queries;  ///< The rows of a packed batch. Null for all.

  /// The part of `x` that is of those tokens.
  Value select(Value x, int64_t axis = 1) const;
  /// Also hides the keys that are over `reach` positions from their query.
  Mask within(int64_t reach) const;
};

/// Hides the padding. `kept` is a bool for each token.
Mask padding_mask(Value kept);
/// Also hides from each token those that follow it. `kept` may be null.
Mask causal_mask(Value kept);

/// Which of the last states a head reads.
enum class Reads : uint8_t {
  All,        ///< Those of the padding too.
  Kept,       ///< Those that are not padding.
  FirstKept,  ///< The first of those in each sentence.
  First,      ///< The first in each sentence, be it padding.
};

struct Tokens {
  // These three are [batch, length].
  Value ids;
  Value types;  ///< Null if they are no input.
  Value kept;   ///< A bool for each token, which is false for padding. Only the source has it.

  Mask mask;
  std::optional<Packing> packing;
  std::optional<Mask> last_mask;  ///< For the last layer, if that computes fewer tokens.

  /// Packs the batch, for a head that does not read `All`.
  void skip_padding(Network& net, Reads reads);

  /// A value for each token, as the layers have it.
  Value pack(Value x) const { return packing ? packing->pack(x) : x; }
  /// The last layer's states as [batch, length, width], where `length` is 1 if there is a
  /// `last_mask`.
  Value unpack(Value states) const;
  /// The bools `kept` for those.
  Value last_kept() const;
  const Mask& mask_of(bool is_last) const { return is_last && last_mask ? *last_mask : mask; }

  /// Requires that the sentences have at most so many tokens.
  void limit_length(int64_t most) const;
  /// A row of `table` for each token's position, from row `first` on.
  Value embed_positions(Value table, int64_t first = 0) const;
};

}  // namespace trivet::models
