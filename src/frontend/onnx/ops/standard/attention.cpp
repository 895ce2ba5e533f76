// Attention, with its masks and caches, and rotary embeddings.
#include "ops/nn/attention.h"

#include <algorithm>
#include <limits>

#include "frontend/onnx/ops/standard/families.h"
#include "frontend/onnx/tensors.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

constexpr double never = -std::numeric_limits<double>::infinity();

/// An input as [batch, heads, length, width]. One of rank 3 has its heads side by side.
Value by_head(NodeReader& node, size_t index, std::string_view head_count) {
  const Value x = node.input(index);
  const std::optional<int64_t> heads = node.integer(head_count);
  require(x.rank() == 3 || x.rank() == 4, "input {} is {}, and must have 3 or 4 axes", index,
          x.type());
  return x.rank() == 4 ? x : ops::split_heads(x, required(heads, head_count));
}

Value after_past(Value past, Value x, const std::string& what) {
  if (!past) return x;
  require(past.rank() == 4, "{} is {}, and must have 4 axes", what, past.type());
  return ops::concat({ops::conform(past, {x.dim(0), x.dim(1), past.dim(2), x.dim(3)}, what), x}, 2);
}

void apply_mask(NodeReader& node, Value mask, Value key, ops::AttentionOptions& options) {
  const bool is_bias = mask.dtype() != DType::Bool;
  if (is_bias) mask = ops::cast(mask, compute_type(key.dtype()));
  const Value hidden = ops::scalar_like(mask, is_bias ? never : 0);
  // From opset 24 on, a mask that is too short does not broadcast: it hides the keys past its end.
  if (node.opset() >= 24 && mask.rank() > 0) {
    const Dim missing = key.dim(2) - mask.dim(-1);
    node.graph().check(
        {missing, "attn_mask covers {} keys, but there are {}", {mask.dim(-1), key.dim(2)}});
    const Dims none(mask.rank(), 0);
    mask = ops::pad(mask, none, join(part(none, 1), {missing}), hidden);
  }
  if (is_bias) options.bias = mask;
  options.visible = is_bias ? ops::apply(Op::Not, {ops::equal(mask, hidden)}) : mask;
}

/// How far from its own position a query sees, if there is a limit.
std::optional<int64_t> window_size(NodeReader& node, std::string_view name) {
  const int64_t size = node.opset() >= 25 ? node.integer(name).value_or(-1) : -1;
  require(size >= -1, "{} is {}", name, size);
  return size < 0 ? std::nullopt : std::optional(std::min(size, max_dim));
}

/// The masks that follow from positions. The queries come after `past` keys, or else are the last
/// of the keys that are not padding.
void apply_positions(NodeReader& node, Value query, const Dim& past,
                     ops::AttentionOptions& options) {
  if (past != 0) options.starts = ops::sizes(node.graph(), {past}, {});
  if (const Value filled = node.opset() >= 24 ? node.optional_input(6) : Value()) {
    require(!node.optional_input(4), "nonpad_kv_seqlen cannot go with past_key");
    options.lengths = ops::conform(filled, {query.dim(0)}, "nonpad_kv_seqlen");
    options.starts = options.lengths - ops::dim_like(filled, query.dim(2));
  }
  options.before = window_size(node, "left_window_size");
  options.after = window_size(node, "right_window_size");
  if (node.flag("is_causal")) options.after = 0;
}

std::optional<DType> softmax_precision(NodeReader& node) {
  const std::optional<int64_t> code = node.integer("softmax_precision");
  if (!code) return std::nullopt;
  const DType type = to_dtype(*code);
  require(is_float(type), "softmax_precision is {}, which is not a float", type);
  return compute_type(type);
}

Values attention(NodeReader& node) {
  node.keep_halves();  // The values may have a type of their own, which their cache keeps.
  const Value past_key = node.optional_input(4);
  const Value past_value = node.optional_input(5);
  require(!past_key == !past_value, "past_key and past_value must come together");
  const Value query = by_head(node, 0, "q_num_heads");
  const Value key = after_past(past_key, by_head(node, 1, "kv_num_heads"), "past_key");
  const Value value = after_past(past_value, by_head(node, 2, "kv_num_heads"), "past_value");
  ops::AttentionOptions options{.scale = node.real("scale"),
                                .cap = node.real("softcap").value_or(0),
                                .precision = softmax_precision(node)};
  if (const Value mask = node.optional_input(3)) apply_mask(node, mask, key, options);
  apply_positions(node, query, past_key ? past_key.dim(2) : 0, options);

  const ops::Attention done = ops::attention(
      ops::upcast(query), ops::upcast(key), ops::cast(value, compute_type(query.dtype())), options);
  const Values stages{done.products, done.capped, done.scores, done.weights};
  const int64_t stage = node.integer("qk_matmul_output_mode").value_or(0);
  require(stage >= 0 && stage < std::ssize(stages), "qk_matmul_output_mode is {}", stage);
  const Value y = node.input(0).rank() == 4 ? done.result : ops::merge_heads(done.result);
  return {ops::cast(y, query.dtype()), key, value, ops::cast(stages[stage], query.dtype())};
}

Values rotary_embedding(NodeReader& node) {
  const Value x = by_head(node, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim").value_or(0);
  const Dim width = given == 0 ? x.dim(3) : given;
  node.graph().check_equal(width % 2, 0, "cannot turn {} elements in pairs", {width});
  const Value positions = node.optional_input(3);
  const auto angles = [&](size_t index, const std::string& what) {
    Value table = node.input(index);
    if (positions) table = ops::take(table, positions, 0);
    require(table.rank() == 3, "{} gives {}, not [batch, length, pairs]", what, table.type());
    table = ops::conform(table, {table.dim(0), table.dim(1), width / 2}, what);
    return ops::unsqueeze(table, {1});
  };
  const Value cos = angles(1, "cos_cache");
  const Value y = ops::rope(x, cos, angles(2, "sin_cache"), node.flag("interleaved"));
  return {node.input(0).rank() == 4 ? y : ops::merge_heads(y)};
}

}  // namespace

const OperatorTable attention_operators{
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
};

}  // namespace trivet::onnx
