// Integers that stand for real numbers, as `(code - zero) * scale`.
//
// A quantised layer is an ordinary matmul whose operands are `dequantise` nodes, whichever way its
// source wrote it. A back end that multiplies integers then never computes those nodes.
#pragma once

#include <functional>

#include "ir/primitives/builder.h"

namespace trivet {

namespace attr {

struct Dequantise {
  /// For each axis, how many neighbouring codes share a zero and a scale. Where one of those has
  /// the size 1, all do.
  Integers blocks;
  /// The result is rounded to the type of its 16-bit scale, although it is given as float32.
  bool rounded = false;
  Fields fields() { return {{"blocks", &blocks}, {"rounded", &rounded}}; }
};

struct Observed {
  bool sensitive =
      false;  ///< Whether the layer that reads this would lose much by being quantised.
  Fields fields() { return {{"sensitive", &sensitive}}; }
};

struct MapCodes {
  Integers table;  ///< What each of the 256 codes becomes.
  Fields fields() { return {{"table", &table}}; }
};

struct UnpackBits {
  int64_t bits = 4;
  Fields fields() { return {{"bits", &bits}}; }
};

}  // namespace attr

namespace prim {
/// attr::Dequantise: (codes, zero, scale). Without a scale, it gives `code - zero` as int32.
extern const Primitive dequantise;
/// attr::UnpackBits: the 2-bit or 4-bit codes in bytes, low bits first, along the last axis. They
/// have a sign if the bytes do.
extern const Primitive unpack_bits;
/// attr::MapCodes: any function from uint8 to uint8.
extern const Primitive map_codes;
/// (x, factor, offset): `x * factor + offset` in float32, with the product not rounded. So every
/// processor rounds the result to the same codes.
extern const Primitive scale_and_shift;
/// attr::Observed: (x, statistics). It is `x` itself, with what calibration saw in each of its
/// channels. The statistics are float32, with a row for each `Statistic`.
extern const Primitive observed;
}  // namespace prim

enum class Statistic : uint8_t { Least, Greatest, Mean };
inline constexpr int64_t statistic_count = 3;

/// The operands of `dequantise`. The zero and the scale are its parameters.
struct Quantised {
  static Quantised of(const Node& dequantise) { return of(dequantise, dequantise.operands); }
  static Quantised of(const Node& dequantise, const Values& operands);

  /// Whether all the codes along `axis` share their parameters.
  bool is_uniform_along(int64_t axis) const;

  Value codes;
  Value zero;
  Value scale;
  // See attr::Dequantise.
  Integers blocks;
  bool rounded = false;
};

/// Up to this K, no sum of products of centred 8-bit codes can overflow an int32.
inline constexpr int64_t max_exact_depth = INT32_MAX / (255 * 255);

/// Keeps the reciprocal of a scale finite, where all that it covers is 0.
inline constexpr double least_scale = 1e-36;

/// `(code - zero) * scale`, in the type that the scale is computed in. See attr::Dequantise.
Expr dequantised(const Expr& code, const Expr& zero, const Expr& scale, bool rounded);

namespace ops {

/// The parameters may lack leading axes. A null zero is 0, and no blocks are blocks of 1.
Value dequantise(Quantised x);
Value unpack_bits(Value bytes, int64_t bits);
/// Each of the parameters repeated for its block, so that they broadcast to `shape`.
Value repeat_blocks(Value parameters, const Dims& shape, const Integers& blocks);

/// Rounds `steps`, which are multiples of the scale, to integers of `type`. They saturate.
Value quantise(Value steps, Value zero, DType type);
/// The least and the greatest of 0 and the float32 elements that `maximum` reduces together. It is
/// given integers. A NaN becomes one of the two.
std::pair<Value, Value> range_by(Value x, const std::function<Value(Value)>& maximum);
/// Float32 as uint8, with such a range.
Quantised quantise_by_range(Value x, const std::function<Value(Value)>& maximum,
                            bool is_never_negative = false);
/// The same, with a range for each row.
Quantised quantise_rows(Value x);
/// Float32 as int8, with a zero of 0 and a scale for each row.
Quantised quantise_symmetrically(Value x);

/// Computes a product over `length` steps of its K from `start`, in the given type.
using PartialProduct = std::function<Value(const Dim& start, const Dim& length, DType type)>;
/// The exact int32 sums of a product of integers, for a target that is fast only in float32. One
/// step of K adds at most `largest_step`.
Value exact_product(const Dim& depth, const Dim& largest_step, const PartialProduct& multiply);

}  // namespace ops
}  // namespace trivet
