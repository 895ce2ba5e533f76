// Attention, as encoders use it: with no cache, and with no mask but the one that is given.
#include <cmath>
#include <limits>

#include "frontend/onnx/operators.h"
#include "frontend/onnx/tensors.h"
#include "ops/layers.h"
#include "ops/math.h"

namespace trivet::onnx {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

void refuse_variants(NodeReader& node) {
  require(!node.optional_input(4), "past_key is not supported");
  require(!node.flag("is_causal"), "is_causal=1 is not supported");
  require(node.real("softcap").value_or(0) == 0, "softcap is not supported");
  for (const char* name : {"left_window_size", "right_window_size"}) {
    require(node.integer(name).value_or(-1) == -1, "{} is not supported", name);
  }
  const std::optional<int64_t> precision = node.integer("softmax_precision");
  require(!precision || to_dtype(*precision) == node.input(0).dtype(),
          "a softmax_precision other than the inputs' is not supported");
  node.ignore("qk_matmul_output_mode");  // It bears only on an output that is not supported.
}

/// An input as [batch, heads, length, width].
Value by_head(NodeReader& node, size_t index, std::string_view head_count) {
  const Value x = node.input(index);
  const std::optional<int64_t> heads = node.integer(head_count);
  return x.rank() == 4 ? x : ops::split_heads(x, required(heads, head_count));
}

/// The mask as a term of the scores. Keys past the end of a short mask are masked.
Value score_bias(Value mask, Value key) {
  const Value masked = ops::scalar_like(key, never);
  if (mask.dtype() == DType::Bool) mask = ops::select(mask, ops::scalar_like(key, 0), masked);
  require(mask.rank() > 0, "attn_mask cannot be a scalar");
  const Dims none(mask.rank(), 0);
  const Dim missing = key.size(2) - mask.size(-1);
  if (mask.size(-1) == 1 || !proves_le(0, missing)) return mask;
  return ops::pad(mask, none, join(part(none, 1), {missing}), masked);
}

Values attention(NodeReader& node) {
  refuse_variants(node);
  const Value query = by_head(node, 0, "q_num_heads");
  const Value key = by_head(node, 1, "kv_num_heads");
  const Value value = by_head(node, 2, "kv_num_heads");
  node.graph().check_equal(query.size(1), key.size(1),
                           "{} query heads over {} key heads are not supported",
                           {query.size(1), key.size(1)});
  std::optional<double> scale = node.real("scale");
  if (!scale) scale = 1 / std::sqrt(numbers({query.size(3)}, "head_size")[0]);
  const Value mask = node.optional_input(3);
  const Value bias = mask ? score_bias(mask, key) : Value();
  Value y = ops::attention(query, key, value, bias, *scale);
  if (bias) {  // Unlike a softmax, this gives zeros for a row that is wholly masked.
    const Value blind = ops::equal(ops::reduce(Op::Max, bias, {-1}), ops::scalar_like(y, never));
    y = ops::select(blind, ops::scalar_like(y, 0), y);
  }
  return {node.input(0).rank() == 4 ? y : ops::merge_heads(y)};
}

}  // namespace

const OperatorTable attention_operators{
    {"Attention", attention},
};

}  // namespace trivet::onnx
