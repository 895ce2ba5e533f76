#include "models/gguf/families.h"

#include <cmath>
#include <ranges>

#include "models/gguf/rotary.h"
#include "support/error.h"

namespace trivet::models {
namespace {

/// All that the families have in common. A file has no keys for its biases, only their tensors.
GgufDecoder read_sizes(GgufContents& file, const char* activation,
                       const char* epsilon = "attention.layer_norm_rms_epsilon") {
  const int64_t width = file["embedding_length"].count();
  const int64_t heads = file["attention.head_count"].count();
  GgufDecoder decoder{{.vocabulary = file.tensor("token_embd.weight").shape.front(),
                       .width = width,
                       .inner_width = file["feed_forward_length"].count(),
                       .heads = heads,
                       .kv_heads = file["attention.head_count_kv"].count_or(heads),
                       .head_width = file["attention.key_length"].count_or(width / heads),
                       .context = file["context_length"].count(),
                       .activation = activations().at(activation),
                       .epsilon = file[epsilon].number(),
                       .ties_words = !file.has_tensor("output.weight"),
                       .has_qkv_bias = file.has_tensor("blk.0.attn_q.bias") ||
                                       file.has_tensor("blk.0.attn_qkv.bias"),
                       .has_out_bias = file.has_tensor("blk.0.attn_output.bias"),
                       .has_mlp_bias = file.has_tensor("blk.0.ffn_up.bias")}};
  if (decoder.epsilon < 0) file[epsilon].refuse("a number that is not negative");
  require(heads % decoder.kv_heads == 0 && decoder.head_width > 0,
          "it has {} heads of width {}, which cannot share {} heads of keys", heads,
          decoder.head_width, decoder.kv_heads);
  file.expect_if_given("attention.value_length", decoder.head_width);
  file.expect_if_given("attention.causal", 1);
  decoder.layers.assign(file["block_count"].integer(1, max_decoder_layers),
                        {.score_scale = 1 / std::sqrt(decoder.head_width)});
  return decoder;
}

GgufDecoder read_turning(GgufContents& file, const char* activation = "silu",
                         bool may_turn_a_part = false) {
  GgufDecoder decoder = read_sizes(file, activation);
  if (!may_turn_a_part) file.expect_if_given("rope.dimension_count", decoder.head_width);
  decoder.rotaries = {read_gguf_rotary(file, decoder)};
  for (DecoderLayer& layer : decoder.layers) layer.rotary = 0;
  return decoder;
}

std::optional<int64_t> window_of(GgufContents& file) {
  const GgufValue window = file["attention.sliding_window"];
  return window.is_set() ? std::optional(window.count()) : std::nullopt;
}

/// A flag for each layer. A file may also give a period, whose last layer has the flag off.
std::vector<double> read_pattern(const GgufValue& given, size_t layers, int64_t usual_period) {
  if (given.is_list()) return given.numbers(layers);
  std::vector<double> flags(layers, 1);
  const int64_t period = given.count_or(usual_period);
  for (size_t i = period - 1; i < layers; i += period) flags[i] = 0;
  return flags;
}

GgufDecoder llama(GgufContents& file) {
  GgufDecoder decoder = read_turning(file);
  for (DecoderLayer& layer : decoder.layers) layer.window = window_of(file);
  decoder.pairs_neighbours = true;
  return decoder;
}

GgufDecoder smollm3(GgufContents& file) {
  GgufDecoder decoder = read_turning(file);
  const auto turns = read_pattern(file["attention.rope_pattern"], decoder.layers.size(), 4);
  for (size_t i = 0; i < turns.size(); ++i) {
    if (turns[i] == 0) decoder.layers[i].rotary.reset();
  }
  decoder.pairs_neighbours = true;
  return decoder;
}

GgufDecoder qwen2(GgufContents& file) { return read_turning(file); }

GgufDecoder qwen3(GgufContents& file) {
  GgufDecoder decoder = read_turning(file);
  decoder.names.add_head_norms();
  return decoder;
}

/// No file records it. The largest Gemma 3 has a scale of its own, and as in llama.cpp, its number
/// of layers tells it from the others.
double gemma_score_scale(const Decoder& decoder) {
  constexpr size_t layers_of_largest = 62;
  const bool is_largest = decoder.layers.size() == layers_of_largest;
  return 1 / std::sqrt(is_largest ? decoder.width / decoder.heads : decoder.head_width);
}

/// The converter has added 1 to the gains of its norms.
GgufDecoder gemma3(GgufContents& file) {
  GgufDecoder decoder = read_turning(file, "gelu_pytorch_tanh");
  decoder.rotaries.push_back(read_gguf_window_rotary(file, decoder));
  const auto slides =
      read_pattern(file["attention.sliding_window_pattern"], decoder.layers.size(), 6);
  for (size_t i = 0; i < slides.size(); ++i) {
    DecoderLayer& layer = decoder.layers[i];
    if (slides[i] != 0) layer.window = window_of(file);
    layer.rotary = layer.window ? 1 : 0;
    layer.score_scale = gemma_score_scale(decoder);
  }
  decoder.names.add_head_norms();
  decoder.names.add_out_norms();
  decoder.word_scale = std::sqrt(decoder.width);
  decoder.logit_cap = std::abs(file["final_logit_softcapping"].number_or(0));
  return decoder;
}

GgufDecoder phi3(GgufContents& file) {
  GgufDecoder decoder = read_turning(file, "silu", /*may_turn_a_part=*/true);
  for (DecoderLayer& layer : decoder.layers) layer.window = window_of(file);
  decoder.joins_gate = true;
  return decoder;
}

GgufDecoder gpt2(GgufContents& file) {
  GgufDecoder decoder = read_sizes(file, "gelu_new", "attention.layer_norm_epsilon");
  decoder.names.positions = "embed_positions";
  decoder.names.mlp_gate.clear();
  decoder.norm = NormKind::Layer;
  decoder.has_qkv_bias = decoder.has_out_bias = decoder.has_mlp_bias = true;
  return decoder;
}

}  // namespace

GgufDecoder read_gguf_decoder(const GgufValue& family, GgufContents& file) {
  static const std::map<std::string_view, GgufDecoder (*)(GgufContents&)> families{
      {"gemma3", gemma3}, {"gpt2", gpt2},   {"llama", llama},    {"phi3", phi3},
      {"qwen2", qwen2},   {"qwen3", qwen3}, {"smollm3", smollm3}};
  if (!families.contains(family.text()))
    family.refuse(fmt::format(R"(one of "{}")", fmt::join(std::views::keys(families), R"(", ")")));
  GgufDecoder decoder = families.at(family.text())(file);
  for (const char* remark :
       {"vocab_size", "tensor_data_layout", "rope.scaling.finetuned", "pooling_type"})
    file[remark];
  file.refuse_other_keys();
  return decoder;
}

}  // namespace trivet::models
