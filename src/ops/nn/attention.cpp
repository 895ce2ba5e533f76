#include "ops/nn/attention.h"

#include <cmath>
#include <limits>

#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

/// A row that is all minus infinity gives zeros, where a softmax gives NaNs.
Value softmax_or_zeros(Value x, int64_t axis) {
  const Value top = reduce(Op::Max, x, {axis});
  const Value lowest =
      scalar_like(x, x.dtype() == DType::F64 ? std::numeric_limits<double>::lowest()
                                             : std::numeric_limits<float>::lowest());
  const Value e = exp(x - maximum(top, lowest));
  // Any other row has a term of 1.
  return e * reciprocal(maximum(sum(e, {axis}), scalar_like(x, 1)));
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

Value matmul_by_head(Value a, Value b) {
  const Dim& heads = a.dim(1);
  const Dim& groups = b.dim(1);
  if (heads == groups) return matmul(a, b);
  const Dim run = heads / max(groups, 1);
  a.graph().check_equal(run * groups, heads, "{} heads cannot share {} heads evenly",
                        {heads, groups});
  // The heads of a run are only more rows for their one matrix.
  const Value y = matmul(reshape(a, {a.dim(0), groups, run * a.dim(2), a.dim(3)}), b);
  return reshape(y, {y.dim(0), heads, a.dim(2), y.dim(3)});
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
  Value scores = options.bias ? capped + broadcast_to(options.bias, capped.shape()) : capped;
  if (options.visible) {
    const Value visible = broadcast_to(options.visible, scores.shape());
    scores = select(visible, scores, scalar_like(scores, never));
  }
  const Value precise = cast(scores, options.precision.value_or(scores.dtype()));
  const Value weights = cast(
      options.visible ? softmax_or_zeros(precise, -1) : softmax(precise, {-1}), scores.dtype());
  return {products, capped, scores, weights, matmul_by_head(weights, value)};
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
