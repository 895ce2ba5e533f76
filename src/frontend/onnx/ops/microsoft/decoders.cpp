// The fused operators that ONNX Runtime's exporters and optimiser write decoders with.
#include "frontend/onnx/ops/microsoft/families.h"
#include "frontend/refuse_where.h"
#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/nn/attention.h"
#include "ops/nn/normalisation.h"
#include "ops/tensor/shaping.h"

namespace trivet::onnx {
namespace {

/// ONNX Runtime takes a scale of 0 for none.
std::optional<double> read_scale(NodeReader& node) {
  const std::optional<double> scale = node.real("scale");
  return scale == 0 ? std::nullopt : scale;
}

void expect_zero(NodeReader& node, std::string_view name) {
  const int64_t value = node.integer(name).value_or(0);
  require(value == 0, "{} is {}, and only 0 is supported", name, value);
}

/// `x` is by head, and `positions` is [batch or 1, length].
Value rotate(Value x, Value positions, Value cos, Value sin, bool interleaved) {
  require(cos.rank() == 2 && sin.shape() == cos.shape(),
          "{} and {} are not tables of cosines and sines", cos.type(), sin.type());
  positions = refuse_where(ops::less(positions, ops::scalar_like(positions, 0)),
                           "a position is negative", positions);
  const auto rows = [&](Value table) {
    return ops::unsqueeze(ops::upcast(ops::take(table, positions, 0)), {1});
  };
  return ops::cast(ops::rope(ops::upcast(x), rows(cos), rows(sin), interleaved), x.dtype());
}

/// The positions of `length` tokens from each of `starts`.
Value positions_from(Value starts, const Dim& length) {
  return ops::reshape(starts, {product(starts.shape()), 1}) + ops::iota(starts.graph(), length);
}

Values rotary_embedding(NodeReader& node) {
  node.keep_halves();
  expect_zero(node, "is_packed_batching");
  require(node.real("scale").value_or(1) == 1, "only a scale of 1 is supported");
  const Value given = node.input(0);
  Value cos = node.input(2);
  Value sin = node.input(3);
  require(cos.rank() == 2 && sin.rank() == 2 && (given.rank() == 3 || given.rank() == 4),
          "cannot turn {} by {} and {}", given.type(), cos.type(), sin.type());
  const int64_t turned = node.integer("rotary_embedding_dim").value_or(0);
  int64_t heads = node.integer("num_heads").value_or(0);
  if (turned != 0) {
    for (Value* table : {&cos, &sin}) *table = ops::narrow(*table, 1, 0, turned / 2);
  } else if (given.rank() == 3 && heads == 0) {
    heads = numbers({given.dim(2) / max(2 * cos.dim(1), 1)}, "the number of heads")[0];
  }
  const Value x = given.rank() == 4 ? given : ops::split_heads(given, heads);
  Value positions = node.input(1);
  require(positions.dtype() == DType::I64, "position_ids is {}, and not int64", positions.type());
  if (positions.rank() < 2) positions = positions_from(ops::reshape(positions, {1}), x.dim(2));
  const Value y = rotate(x, positions, cos, sin, node.flag("interleaved"));
  return {given.rank() == 4 ? y : ops::merge_heads(y)};
}

/// The queries, the keys and the values, by head.
Values read_groups(NodeReader& node) {
  const int64_t heads = required(node.integer("num_heads"), "num_heads");
  const int64_t groups = required(node.integer("kv_num_heads"), "kv_num_heads");
  require(heads > 0 && groups > 0 && heads <= max_dim && groups <= heads,
          "there cannot be {} heads in {} groups", heads, groups);
  if (!node.optional_input(1)) {
    return ops::split(ops::split_heads(node.input(0), heads + 2 * groups), 1,
                      {heads, groups, groups});
  }
  return {ops::split_heads(node.input(0), heads), ops::split_heads(node.input(1), groups),
          ops::split_heads(node.input(2), groups)};
}

/// `past`, lengthened to `total` if it is shorter, with `x` at its `positions`.
Value with_tokens(Value past, Value x, Value positions, const Dim& total) {
  const auto zeros = [&](const Dim& length) {
    return ops::broadcast_to(ops::scalar_like(x, 0), {x.dim(0), x.dim(1), length, x.dim(3)});
  };
  require(!past || (past.rank() == 4 && past.dtype() == x.dtype()),
          "the past is not by head, or not of the type of {}", x.type());
  const Value table = past
                          ? ops::concat({ops::conform(past, zeros(past.dim(2)).shape(), "the past"),
                                         zeros(max(total - past.dim(2), 0))},
                                        2)
                          : zeros(total);
  return ops::scatter(table, ops::broadcast_to(ops::unsqueeze(positions, {1, 3}), x.shape()), x, 2);
}

ops::AttentionOptions read_reach(NodeReader& node) {
  expect_zero(node, "qk_output");
  expect_zero(node, "sliding_window_cache");
  require(node.integer("smooth_softmax").value_or(0) != 1, "smooth_softmax is not supported");
  for (const char* name : {"k_quant_type", "v_quant_type"})
    require(node.text(name).value_or("NONE") == "NONE", "a quantised cache is not supported");
  node.ignore("kv_cache_bit_width");
  ops::AttentionOptions options{.scale = read_scale(node), .cap = node.real("softcap").value_or(0)};
  if (node.integer("causal").value_or(1) != 0) options.after = 0;
  const int64_t window = node.integer("local_window_size").value_or(-1);
  require(window == -1 || window > 0, "local_window_size cannot be {}", window);
  if (window > 0) options.before = std::min(window, max_dim) - 1;
  return options;
}

Values group_query_attention(NodeReader& node) {
  node.keep_halves();
  Values qkv = read_groups(node);
  ops::AttentionOptions options = read_reach(node);
  const Dim length = qkv[0].dim(2);
  const Dims total = node.sizes(6, "total_sequence_length", ops::Sign::NotNegative);
  require(total.size() == 1, "total_sequence_length must be one number");
  const Value last = ops::cast(ops::reshape(node.input(5), {qkv[0].dim(0)}), DType::I64);
  const Value is_outside = ops::apply(Op::Or, {ops::less(last, ops::scalar_like(last, 0)),
                                               ops::less(ops::dim_like(last, total[0] - 1), last)});
  options.lengths =
      refuse_where(is_outside, "seqlens_k does not lie within total_sequence_length", last) + 1;
  // A first prompt may be padded on the right, and is then longer than its sequence.
  options.starts =
      ops::maximum(options.lengths - ops::dim_like(last, length), ops::scalar_like(last, 0));
  const Value positions = positions_from(options.starts, length);

  const double epsilon = node.real("qk_norm_epsilon").value_or(1e-6);
  const bool interleaved = node.flag("rotary_interleaved");
  Value turned_at = node.optional_input(9);
  if (!turned_at) turned_at = positions;
  for (const size_t table : {7, 8}) node.optional_input(table);  // They may be given, and unused.
  for (const size_t i : {0, 1}) {
    const double own = node.real(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon").value_or(epsilon);
    if (const Value gain = node.optional_input(14 + i))
      qkv[i] = ops::cast(ops::rms_norm(ops::upcast(qkv[i]), -1, own) * ops::upcast(gain),
                         qkv[i].dtype());
    if (node.flag("do_rotary"))
      qkv[i] = rotate(qkv[i], turned_at, node.input(7), node.input(8), interleaved);
  }
  const Value keys = with_tokens(node.optional_input(3), qkv[1], positions, total[0]);
  const Value values = with_tokens(node.optional_input(4), qkv[2], positions, total[0]);
  if (const Value bias = ops::upcast(node.optional_input(10))) {
    require(bias.rank() == 4, "attention_bias is {}, and must have 4 axes", bias.type());
    options.bias =
        ops::pad(bias, Dims(4, 0), {0, 0, 0, keys.dim(2) - bias.dim(3)}, ops::scalar_like(bias, 0));
  }
  const Value y =
      ops::attention(ops::upcast(qkv[0]), ops::upcast(keys), ops::upcast(values), options).result;
  return {ops::cast(ops::merge_heads(y), qkv[0].dtype()), keys, values};
}

/// The queries, the keys and the values by head, each with its part of the bias.
Values read_heads(NodeReader& node) {
  const int64_t heads = required(node.integer("num_heads"), "num_heads");
  Values qkv{node.input(0), node.input(1), node.input(2)};
  const Value bias = node.optional_input(3);
  Dim start = 0;
  for (Value& x : qkv) {
    if (x.rank() == 4 && &x != qkv.data()) continue;  // It is a cache already, and has its bias.
    require(x.rank() == 3, "packed inputs, such as {}, are not supported", x.type());
    if (bias) x = x + ops::narrow(bias, 0, std::exchange(start, start + x.dim(2)), x.dim(2));
    x = ops::split_heads(x, heads);
  }
  return qkv;
}

/// Whether each query may see each key, with axes to broadcast over the scores.
Value read_padding(Value mask, Value keys) {
  require(is_integer(mask.dtype()) && mask.rank() >= 1 && mask.rank() <= 3,
          "key_padding_mask cannot be {}", mask.type());
  if (mask.rank() > 1) {
    const Value kept = ops::less(ops::scalar_like(mask, 0), mask);
    return ops::unsqueeze(kept, mask.rank() == 2 ? ops::Axes{1, 2} : ops::Axes{1});
  }
  const Value lengths =
      ops::cast(ops::conform(mask, {keys.dim(0)}, "key_padding_mask"), DType::I64);
  return ops::less(ops::iota(mask.graph(), keys.dim(2)), ops::unsqueeze(lengths, {1, 2, 3}));
}

Values multi_head_attention(NodeReader& node) {
  node.keep_halves();
  Values qkv = read_heads(node);
  const Dim length = qkv[1].dim(2);
  for (const size_t i : {1, 2}) {
    if (const Value past = node.optional_input(5 + i)) qkv[i] = ops::concat({past, qkv[i]}, 2);
  }
  ops::AttentionOptions options{.bias = ops::upcast(node.optional_input(5)),
                                .scale = read_scale(node)};
  const double filter = node.real("mask_filter_value").value_or(-10000);
  if (const Value mask = node.optional_input(4)) {
    const Value zero = ops::scalar_like(ops::upcast(qkv[0]), 0);
    const Value hidden =
        ops::select(read_padding(mask, qkv[1]), zero, ops::scalar_like(zero, filter));
    options.bias = options.bias ? options.bias + hidden : hidden;
  }
  if (node.flag("unidirectional")) {
    options.after = 0;
    options.starts = ops::sizes(node.graph(), {qkv[1].dim(2) - length}, {});
  }
  const Value y =
      ops::attention(ops::upcast(qkv[0]), ops::upcast(qkv[1]), ops::upcast(qkv[2]), options).result;
  return {ops::cast(ops::merge_heads(y), qkv[0].dtype()), qkv[1], qkv[2]};
}

Values skip_simplified_layer_normalization(NodeReader& node) {
  Value sum = node.input(0) + node.input(1);
  if (const Value bias = node.optional_input(3)) sum = sum + bias;
  const double epsilon = node.real("epsilon").value_or(1e-12);
  const Value inverse = ops::reciprocal(ops::sqrt(ops::mean(sum * sum, {-1}) + epsilon));
  const Value mean = ops::broadcast_to(ops::scalar_like(sum, 0), inverse.shape());
  return {sum * inverse * node.input(2), mean, inverse, sum};
}

}  // namespace

const OperatorTable decoder_operators{
    {"GroupQueryAttention",
     {group_query_attention,
      "No head sinks, smooth softmax, quantised or windowed cache, query_seqlens or output_qk."}},
    {"MultiHeadAttention", {multi_head_attention, "No packed inputs, shared buffers or qk."}},
    {"RotaryEmbedding", {rotary_embedding, "No packed batches, and a scale of 1."}},
    {"SkipSimplifiedLayerNormalization", skip_simplified_layer_normalization},
};

}  // namespace trivet::onnx
