// All that tells one decoder from another. A family is a way to read this from its config.
#pragma once

#include "models/layers/activations.h"
#include "models/layers/rotary.h"

namespace trivet::models {

inline constexpr int64_t max_decoder_layers = 4096;

struct DecoderLayer {
  std::optional<int64_t> window;  ///< How many keys a query sees, with its own.
  std::optional<size_t> rotary;   ///< Which of the decoder's turns its queries and keys.
  double score_scale;
};

/// What a family calls its parameters. The usual names are Llama's.
struct DecoderNames {
  std::string body = "model.";
  std::string words = "embed_tokens";
  std::string layers = "layers";
  std::string last_norm = "norm";
  std::string attention_norm = "input_layernorm";
  std::string attention_out = "self_attn.o_proj";
  std::string mlp_norm = "post_attention_layernorm";
  std::string mlp_up = "mlp.up_proj";
  std::string mlp_down = "mlp.down_proj";
  // A part whose name is empty is not there.
  std::string positions;
  std::string mlp_gate = "mlp.gate_proj";
  std::string joined_qkv;  ///< One layer, in place of three.
  std::string joined_gate_up;
  std::string query_norm;  ///< Of each head.
  std::string key_norm;
  std::string attention_out_norm;
  std::string mlp_out_norm;

  void add_head_norms() {
    query_norm = "self_attn.q_norm";
    key_norm = "self_attn.k_norm";
  }
  void add_out_norms() {
    attention_out_norm = "post_attention_layernorm";
    mlp_norm = "pre_feedforward_layernorm";
    mlp_out_norm = "post_feedforward_layernorm";
  }
};

enum class NormKind : uint8_t { Rms, RmsPlusOne, Layer };

struct Decoder {
  int64_t vocabulary;
  int64_t width;
  int64_t inner_width;
  int64_t heads;
  int64_t kv_heads;
  int64_t head_width;
  int64_t context;
  Activation activation;
  double epsilon;
  bool ties_words = false;  ///< Whether the head has the weights of the embeddings.

  std::vector<DecoderLayer> layers;
  std::vector<Rotary> rotaries;
  DecoderNames names;
  NormKind norm = NormKind::Rms;
  bool has_qkv_bias = false;
  bool has_out_bias = false;
  bool has_mlp_bias = false;
  bool stores_in_by_out = false;  ///< Its layers' weights are [in, out], and not [out, in].
  bool rounds_rows = false;       ///< To int8, wherever they meet weights in a BlockFormat.
  double word_scale = 1;
  double logit_cap = 0;  ///< If positive, tanh squeezes the logits within it.
};

}  // namespace trivet::models
