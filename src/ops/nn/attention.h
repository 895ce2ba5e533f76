// Attention and its parts, over tensors of [batch, heads, length, width].
#pragma once

#include <optional>

#include "ir/primitives/attention.h"

namespace trivet::ops {

/// [batch, length, width] as [batch, heads, length, width / heads], and back.
Value split_heads(Value x, int64_t heads);
Value merge_heads(Value x);

/// `x` times `scale`, or else over the square root of `width`.
Value scale_scores(Value x, std::optional<double> scale, const Dim& width);

/// A softmax over the elements that are `visible`, with zeros for the others. A row with none is
/// all zeros.
Value masked_softmax(Value x, Value visible, int64_t axis);

/// The biases and `visible` may be null, and broadcast to [batch, heads, queries, keys].
struct AttentionOptions {
  Value bias;           ///< Added to the scores.
  Value position_bias;  ///< Added before that.
  Value visible;        ///< Which keys each query sees. A query that sees none gives zeros.
  std::optional<double> scale;
  double cap = 0;                  ///< If positive, tanh squeezes the products within it.
  std::optional<DType> precision;  ///< Of the softmax.

  // What a query sees by its position. Unlike with `visible`, the other keys cost nothing.
  std::optional<int64_t> before;  ///< As in attr::Attention.
  std::optional<int64_t> after;
  Value starts;   ///< The first query's position, as int64 that broadcasts to [batch]. Else 0.
  Value lengths;  ///< How many of the keys each sequence has, likewise. Else all.

  // In place of those two, the operands of the primitive's ragged form.
  Value begins;
  Value ends;
  Value pages;  ///< May be null even then.
  std::optional<Dim> usual_keys;
};

/// The stages, in order. All but the last are [batch, heads, queries, keys].
struct Attention {
  Value products;
  Value capped;
  Value scores;
  Value weights;
  Value result;
};

/// Scaled dot-product attention. Keys and values may have fewer heads than the queries.
Attention attention(Value query, Value key, Value value, const AttentionOptions& options);

/// Turns pairs of the first `2 * cos.size(-1)` elements of each row of `x`, as complex numbers.
/// The two of a pair are neighbours if `interleaved`, and else lie `cos.size(-1)` apart.
Value rope(Value x, Value cos, Value sin, bool interleaved);

}  // namespace trivet::ops
