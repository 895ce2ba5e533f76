#include "ops/nn/attention.h"

#include <cmath>
#include <limits>

#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

/// The operands of the primitive.
Values with_positions(Value scores, Value values, const AttentionOptions& options) {
  if (options.pages) return {scores, values, options.begins, options.ends, options.pages};
  if (options.ends) return {scores, values, options.begins, options.ends};
  if (!options.starts && !options.lengths) return {scores, values};
  const auto each = [&](Value given, const Dim& otherwise) {
    return broadcast_to(given ? given : sizes(scores.graph(), {otherwise}, {}), {scores.dim(0)});
  };
  return {scores, values, each(options.starts, 0), each(options.lengths, scores.dim(3))};
}

}  // namespace

Value split_heads(Value x, int64_t heads) {
  require(x.rank() == 3 && heads > 0, "cannot split {} into {} heads", x.type(), heads);
  x.graph().check_equal(x.dim(2) % heads, 0, "cannot split a width of {} into {} heads",
                        {x.dim(2), heads});
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

Value merge_heads(Value x) {
  const Value by_position = transpose(x, {0, 2, 1, 3});
  return reshape(by_position, {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Value scale_scores(Value x, std::optional<double> scale, const Dim& width) {
  if (scale) return x * *scale;
  if (width.is_constant()) return x * (1 / std::sqrt(static_cast<double>(width.value())));
  return x * reciprocal(sqrt(dim_like(x, width)));
}

Value masked_softmax(Value x, Value visible, int64_t axis) {
  return softmax_or_zeros(select(visible, x, scalar_like(x, never)), axis);
}

Attention attention(Value query, Value key, Value value, const AttentionOptions& options) {
  require(query.rank() == 4 && key.rank() == 4 && value.rank() == 4 && is_float(query.dtype()),
          "attention takes floats by head, not {}, {} and {}", query.type(), key.type(),
          value.type());
  key = conform(key, {query.dim(0), key.dim(1), key.dim(2), query.dim(3)}, "the key");
  value = conform(value, join(part(key.shape(), 0, 3), {value.dim(3)}), "the value");
  const Value products =
      scale_scores(matmul_by_head(query, transpose_matrix(key)), options.scale, query.dim(3));
  const Value capped = options.cap > 0 ? tanh(products / options.cap) * options.cap : products;
  Value scores = capped;
  for (const Value bias : {options.position_bias, options.bias}) {
    if (bias) scores = scores + broadcast_to(bias, scores.shape());
  }
  if (options.visible) {
    const Value visible = broadcast_to(options.visible, scores.shape());
    scores = select(visible, scores, scalar_like(scores, never));
  }
  // Without positions it stays in parts, which passes can work on. A back end then raises it.
  const bool has_positions = options.before || options.after || options.lengths || options.ends;
  const Values operands = with_positions(scores, value, options);
  const attr::Attention form{.before = options.before,
                             .after = options.after,
                             .zeros = true,
                             .ragged = static_cast<bool>(options.ends),
                             .usual_keys = options.usual_keys};
  scores = masked_scores(operands, form);
  const DType type = scores.dtype();
  const Value precise = cast(scores, options.precision.value_or(type));
  const Value weights = cast(
      options.visible || has_positions ? softmax_or_zeros(precise, -1) : softmax(precise, {-1}),
      type);
  const bool is_primitive = has_positions && type == DType::F32 && precise == scores;
  return {products, capped, scores, weights,
          is_primitive ? query.graph().add(prim::attention, operands, form)
                       : matmul_by_head(weights, value)};
}

Value rope(Value x, Value cos, Value sin, bool interleaved) {
  const Dim half = cos.dim(-1);
  const Dim rest = x.dim(-1) - 2 * half;
  x.graph().check({rest, "cannot turn {} pairs in a row of {}", {half, x.dim(-1)}});
  const Dims rows = part(x.shape(), 0, -1);
  const int64_t within = interleaved ? -1 : -2;
  const Value pairs =
      reshape(narrow(x, -1, 0, 2 * half), join(rows, interleaved ? Dims{half, 2} : Dims{2, half}));
  // (a, b) becomes (a, b) * cos + (b, a) * sin * (-1, 1), which needs no concat and is one kernel.
  const auto each = [&](Value factor) {
    return broadcast_to(unsqueeze(factor, {within}), pairs.shape());
  };
  const Value signs = cast(range(x.graph(), -1, 2, 2), x.dtype());
  const Value straight = pairs * each(cos);
  const Value crossed = slice_clamped(pairs, within, -1, -max_dim, -1) * each(sin);
  const Value turned = reshape(straight + crossed * (interleaved ? signs : unsqueeze(signs, {1})),
                               join(rows, {2 * half}));
  return rest == 0 ? turned : concat({turned, narrow(x, -1, 2 * half, rest)}, -1);
}

}  // namespace trivet::ops
