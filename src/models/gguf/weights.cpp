#include "models/gguf/weights.h"

#include "ops/quant/gguf_weights.h"
#include "support/error.h"

namespace trivet::models {
namespace {

using Ints = std::vector<int64_t>;

/// A file's name for a parameter, such as "blk.3." "attn_q" ".weight".
struct TensorName {
  std::string block;
  std::string part;
  std::string ending;

  std::string with(const std::string& other_part) const { return block + other_part + ending; }
};

TensorName name_in_file(std::string name, const DecoderNames& names) {
  const std::map<std::string, std::string> parts{
      {"lm_head", "output"},
      {names.words, "token_embd"},
      {names.positions, "position_embd"},
      {names.last_norm, "output_norm"},
      {names.attention_norm, "attn_norm"},
      {"self_attn.q_proj", "attn_q"},
      {"self_attn.k_proj", "attn_k"},
      {"self_attn.v_proj", "attn_v"},
      {names.query_norm, "attn_q_norm"},
      {names.key_norm, "attn_k_norm"},
      {names.attention_out, "attn_output"},
      {names.attention_out_norm, "post_attention_norm"},
      {names.mlp_norm, "ffn_norm"},
      {names.mlp_gate, "ffn_gate"},
      {names.mlp_up, "ffn_up"},
      {names.mlp_down, "ffn_down"},
      {names.mlp_out_norm, "post_ffw_norm"},
  };
  if (name.starts_with(names.body)) name.erase(0, names.body.size());
  std::string block;
  if (const size_t start = names.layers.size(); name.starts_with(names.layers + '.')) {
    const size_t end = name.find('.', start + 1) + 1;
    block = "blk" + name.substr(start, end - start);
    name.erase(0, end);
  }
  const size_t dot = name.rfind('.');
  return {block, parts.at(name.substr(0, dot)), name.substr(dot)};
}

/// Where a parameter's rows begin, in a tensor that has `total`.
struct Share {
  std::string tensor;
  int64_t first;
  int64_t total;
};

/// One tensor may hold the queries, the keys and the values, or the gate and the layer beside it.
Share share_of(const TensorName& name, int64_t rows, const GgufContents& file,
               const GgufDecoder& decoder) {
  const int64_t queries = decoder.heads * decoder.head_width;
  const int64_t keys = decoder.kv_heads * decoder.head_width;
  const std::map<std::string, int64_t> starts{
      {"attn_q", 0}, {"attn_k", queries}, {"attn_v", queries + keys}};
  if (starts.contains(name.part) && file.has_tensor(name.with("attn_qkv")))
    return {name.with("attn_qkv"), starts.at(name.part), queries + 2 * keys};
  if (decoder.joins_gate && name.part == "ffn_gate") return {name.with("ffn_up"), 0, 2 * rows};
  if (decoder.joins_gate && name.part == "ffn_up") return {name.with("ffn_up"), rows, 2 * rows};
  return {name.with(name.part), 0, rows};
}

/// Mapped, and as floats of `shape`; or for any other type, as bytes [rows, bytes of a row].
Constant stored_rows(GgufContents& file, const Share& share, const Ints& shape) {
  static const std::map<std::string_view, DType> floats{
      {"f32", DType::F32}, {"f16", DType::F16}, {"bf16", DType::BF16}};
  const auto& [type, own_shape, data] = file.tensor(share.tensor);
  Ints whole = shape;
  whole.front() = share.total;
  require(own_shape == whole, "tensor {} has the shape [{}], where the metadata implies [{}]",
          quote(share.tensor), fmt::join(own_shape, ","), fmt::join(whole, ","));
  const int64_t row_bytes = std::ssize(data.bytes) / share.total;
  // Nothing writes to a file's elements.
  auto* first = const_cast<std::byte*>(data.bytes.data()) + share.first * row_bytes;
  if (floats.contains(type->name))
    return Constant(Tensor(floats.at(type->name), shape, first, data.owner));
  require(shape.size() == 2, "tensor {} has the type {}, where a vector needs f32, f16 or bf16",
          quote(share.tensor), type->name);
  return Constant(Tensor(DType::U8, {shape.front(), row_bytes}, first, data.owner));
}

/// Each head's rows 2i and 2i + 1 go back to i and i + head_width / 2.
Constant with_pairs_apart(const Constant& rows, int64_t head_width) {
  const int64_t count = rows.shape().front();
  return rows.reshaped({count / head_width, head_width / 2, 2, rows.size() / count})
      .transposed({0, 2, 1, 3})
      .reshaped(rows.shape());
}

}  // namespace

Network::Weight read_gguf_weight(Graph& graph, GgufContents& file, const GgufDecoder& decoder,
                                 const std::string& name, const Ints& shape) {
  const TensorName own = name_in_file(name, decoder.names);
  const Share share = share_of(own, shape.front(), file, decoder);
  Constant rows = stored_rows(file, share, shape);
  if (decoder.pairs_neighbours && (own.part == "attn_q" || own.part == "attn_k"))
    rows = with_pairs_apart(rows, decoder.head_width);
  if (rows.dtype() != DType::U8) return rows;
  try {
    return ops::gguf_weights(graph, rows, file.tensor(share.tensor).type->name, shape.back());
  } catch (const ModelError& error) {
    fail("tensor {}: {}", quote(share.tensor), error.what());
  }
}

Tensor read_gguf_floats(GgufContents& file, const std::string& name, int64_t length) {
  return stored_rows(file, {name, 0, length}, {length}).cast(DType::F32).load();
}

}  // namespace trivet::models
