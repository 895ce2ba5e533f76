// Attention from its scores on: the softmax over the keys that each query sees, times the values.
//
// The scores are an ordinary value, so the model's own arithmetic on them stays as it wrote it.
// Fusion brings that, and the matmul before it, into the primitive's kernel.
#pragma once

#include "ir/primitives/builder.h"

namespace trivet {

namespace attr {

struct Attention {
  // How far from its own position a query sees, if there is a limit. An `after` of 0 is causal.
  std::optional<int64_t> before;
  std::optional<int64_t> after;
  /// A query that sees no key, or only scores of minus infinity, gives zeros and not NaNs.
  bool zeros = false;
  bool drops_nans = false;  ///< So does any other whose softmax is NaN.
  bool ragged = false;      ///< Each query has a range of keys as data.
  /// About how many keys such a range has. It serves only to count the work.
  std::optional<Dim> usual_keys;
  Fields fields() {
    return {{"before", &before},         {"after", &after},   {"zeros", &zeros},
            {"drops_nans", &drops_nans}, {"ragged", &ragged}, {"usual_keys", &usual_keys}};
  }
};

}  // namespace attr

namespace prim {

/// attr::Attention: float32 scores [batch..., heads, queries, keys] and values [batch..., groups,
/// keys, width]. Each group serves a run of adjacent heads. Two int64 [batch...] may follow: the
/// position of the first query, which is otherwise 0, and how many of the keys there are. In a
/// lowered form, the values have 16 bits.
///
/// The ragged form, for sequences that are packed end to end, instead has two int64 [queries]:
/// where the keys that each sees begin, and where they end. A query's position is its number. An
/// int64 [pages] may follow those. Then the scores and the values are of a pool of whole pages, and
/// the ranges count the keys of the listed pages, one after another. No query may see a page twice.
extern const Primitive attention;

}  // namespace prim

inline constexpr int64_t keys_per_page = 256;

/// The length of such a run.
inline Dim heads_per_group(const Dim& heads, const Dim& groups) {
  return heads == groups ? 1 : heads / max(groups, 1);
}

namespace ops {

/// A matrix product for each head of `a`, which has them third from the end. Where `b` has fewer
/// heads, each serves a run of adjacent heads of `a`, and is not copied for them.
Value matmul_by_head(Value a, Value b);

/// Along `axis`. A row that is all minus infinity gives zeros, where a softmax gives NaNs.
Value softmax_or_zeros(Value x, int64_t axis);

/// The scores among the primitive's operands, with minus infinity for the keys that are not seen.
/// They may be of any type of float.
Value masked_scores(const Values& operands, const attr::Attention& form);

}  // namespace ops
}  // namespace trivet
