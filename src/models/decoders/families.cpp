#include "models/decoders/families.h"

#include "frontend/huggingface/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "support/error.h"

namespace trivet::models {
namespace {

/// A config, over its family's defaults.
class Config {
 public:
  Config(Json own, std::string_view defaults)
      : own_(std::move(own)), defaults_(defaults, "config.json") {
    defaults_.fill_in(R"({"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
        "hidden_act": "silu", "rms_norm_eps": 1e-6, "tie_word_embeddings": false,
        "rope_theta": 10000, "attention_bias": false, "mlp_bias": false})");
  }

  Json operator[](const std::string& key) const {
    return own_.has(key) ? own_[key] : defaults_[key];
  }
  /// `transformers` prefers the `alias`.
  Json either(const std::string& alias, const std::string& key) const {
    return own_.has(alias) ? own_[alias] : (*this)[key];
  }
  int64_t count(const std::string& key) const { return (*this)[key].count(); }
  int64_t count_or(const std::string& key, int64_t otherwise) const {
    return (*this)[key].is_null() ? otherwise : count(key);
  }

  void refuse_if_set(std::initializer_list<const char*> keys) const {
    for (const char* key : keys)
      require<huggingface::Unsupported>(!(*this)[key].is_set(),
                                        "config.json sets {}, which is not supported", quote(key));
  }

 private:
  Json own_;
  Json defaults_;
};

/// The rotation that all layers share, unless the family says otherwise.
RotaryConfig rotary_config(const Config& config, const Decoder& decoder) {
  const bool is_legacy = config["rope_scaling"].is_set();
  return {.parameters = config[is_legacy ? "rope_scaling" : "rope_parameters"],
          .theta = config["rope_theta"].number_or(0),
          .share = config["partial_rotary_factor"].number_or(1),
          .head_width = decoder.head_width,
          .context = decoder.context,
          .first_context = config["original_max_position_embeddings"]};
}

/// All that the kin of Llama have in common, but for their rotation.
Decoder read_sizes(const Config& config, const char* activation = "hidden_act") {
  const int64_t heads = config.count("num_attention_heads");
  Decoder decoder{.vocabulary = config.count("vocab_size"),
                  .width = config.count("hidden_size"),
                  .inner_width = config.count("intermediate_size"),
                  .heads = heads,
                  .kv_heads = config.count_or("num_key_value_heads", heads),
                  .head_width = config.count_or("head_dim", config.count("hidden_size") / heads),
                  .context = config.count("max_position_embeddings"),
                  .activation = read_activation(config[activation]),
                  .epsilon = config["rms_norm_eps"].number()};
  require(heads % decoder.kv_heads == 0 && decoder.head_width > 0,
          "config.json has {} heads of width {}, which cannot share {} heads of keys", heads,
          decoder.head_width, decoder.kv_heads);
  decoder.layers.assign(config["num_hidden_layers"].integer(1, max_decoder_layers),
                        {.rotary = 0, .score_scale = 1 / std::sqrt(decoder.head_width)});
  return decoder;
}

Decoder read_plain(const Config& config) {
  Decoder decoder = read_sizes(config);
  decoder.rotaries = {read_rotary(rotary_config(config, decoder))};
  return decoder;
}

/// Gives the window to the layers that `layer_types` marks, or else to those that `slides` picks.
void add_windows(Decoder& decoder, const Config& config,
                 const std::function<bool(int64_t)>& slides) {
  const Json types = config["layer_types"];
  const std::vector<Json> given = types.is_null() ? std::vector<Json>() : types.elements();
  if (!types.is_null() && given.size() != decoder.layers.size())
    types.refuse("a type for each layer");
  for (size_t i = 0; i < decoder.layers.size(); ++i) {
    const bool has_window = given.empty() ? slides(i) : given[i].text() == "sliding_attention";
    if (has_window) decoder.layers[i].window = config.count("sliding_window");
    if (!has_window && !given.empty()) given[i].expect_if_given("full_attention");
  }
}

void add_biases(Decoder& decoder, const Config& config) {
  decoder.has_qkv_bias = decoder.has_out_bias = config["attention_bias"].flag();
}

/// `transformers` then drops old keys from its cache, but does not mask them in a prompt.
void refuse_windows(const Decoder& decoder, const Config& config) {
  require(config.count_or("sliding_window", decoder.context) >= decoder.context,
          "config.json sets \"sliding_window\", which its model type does not have");
}

Decoder read_llama(const Config& config) {
  Decoder decoder = read_plain(config);
  add_biases(decoder, config);
  decoder.has_mlp_bias = config["mlp_bias"].flag();
  return decoder;
}

Decoder llama(const Config& config) {
  Decoder decoder = read_llama(config);
  refuse_windows(decoder, config);
  return decoder;
}

Decoder mistral(const Config& config) {
  Decoder decoder = read_plain(config);
  add_windows(decoder, config, [&](int64_t) { return !config["sliding_window"].is_null(); });
  return decoder;
}

Decoder smollm3(const Config& config) {
  Decoder decoder = read_llama(config);
  const Json marks = config["no_rope_layers"];  // Despite its name, 1 means that a layer turns.
  const std::vector<Json> given = marks.is_null() ? std::vector<Json>() : marks.elements();
  if (!marks.is_null() && given.size() < decoder.layers.size())
    marks.refuse("a mark for each layer");
  for (size_t i = 0; i < decoder.layers.size(); ++i) {
    if (given.empty() ? (i + 1) % config.count("no_rope_layer_interval") == 0 : !given[i].is_set())
      decoder.layers[i].rotary.reset();
  }
  add_windows(decoder, config, [&](int64_t i) {
    return config["use_sliding_window"].is_set() && config["sliding_window"].is_set() &&
           !decoder.layers[i].rotary;
  });
  return decoder;
}

Decoder read_qwen(const Config& config) {
  Decoder decoder = read_plain(config);
  const bool slides = config["use_sliding_window"].is_set() && config["sliding_window"].is_set();
  add_windows(decoder, config, [&](int64_t i) {
    return slides && i >= config["max_window_layers"].integer(0, INT32_MAX);
  });
  const auto has_window = [](const DecoderLayer& layer) { return layer.window.has_value(); };
  require(slides || std::ranges::none_of(decoder.layers, has_window),
          "config.json has sliding layers in \"layer_types\", but not \"use_sliding_window\"");
  return decoder;
}

Decoder qwen2(const Config& config) {
  Decoder decoder = read_qwen(config);
  decoder.has_qkv_bias = true;
  return decoder;
}

Decoder qwen3(const Config& config) {
  Decoder decoder = read_qwen(config);
  add_biases(decoder, config);
  decoder.names.add_head_norms();
  return decoder;
}

/// Those of the layers that see all keys, and then those of the layers with a window.
std::vector<Rotary> gemma_rotaries(const Config& config, const Decoder& decoder) {
  const Json by_type = config["rope_parameters"];
  const auto of = [&](const char* type) { return by_type.is_null() ? by_type : by_type[type]; };
  require(!config["rope_scaling"].is_set() || by_type.is_null(),
          "config.json has both \"rope_scaling\" and \"rope_parameters\": keep one");
  RotaryConfig full = rotary_config(config, decoder);
  RotaryConfig sliding = full;
  if (!by_type.is_null()) full.parameters = of("full_attention");
  sliding.parameters = of("sliding_attention");
  sliding.theta = config["rope_local_base_freq"].number();
  return {read_rotary(full), read_rotary(sliding)};
}

Decoder gemma3(const Config& config) {
  // Gemma 2 capped its scores. `transformers` ignores that key here, so its meaning is in doubt.
  config.refuse_if_set({"attn_logit_softcapping", "use_bidirectional_attention"});
  Decoder decoder = read_sizes(config, "hidden_activation");
  decoder.rotaries = gemma_rotaries(config, decoder);
  add_windows(decoder, config,
              [&](int64_t i) { return (i + 1) % config.count("sliding_window_pattern") != 0; });
  for (DecoderLayer& layer : decoder.layers) {
    layer.rotary = layer.window ? 1 : 0;
    layer.score_scale = 1 / std::sqrt(config["query_pre_attn_scalar"].number());
  }
  add_biases(decoder, config);
  decoder.names.add_head_norms();
  decoder.names.add_out_norms();
  decoder.norm = NormKind::RmsPlusOne;
  decoder.word_scale = std::sqrt(decoder.width);
  decoder.logit_cap = config["final_logit_softcapping"].number_or(0);
  return decoder;
}

Decoder phi3(const Config& config) {
  Decoder decoder = read_sizes(config);
  RotaryConfig rotary = rotary_config(config, decoder);
  rotary.is_phi = true;
  decoder.rotaries = {read_rotary(rotary)};
  for (DecoderLayer& layer : decoder.layers) {
    if (!config["sliding_window"].is_null()) layer.window = config.count("sliding_window");
  }
  decoder.names.joined_qkv = "self_attn.qkv_proj";
  decoder.names.joined_gate_up = "mlp.gate_up_proj";
  return decoder;
}

Decoder gpt2(const Config& config) {
  const int64_t width = config.either("hidden_size", "n_embd").count();
  const int64_t heads = config.either("num_attention_heads", "n_head").count();
  require(width % heads == 0, "config.json splits a width of {} into {} heads", width, heads);
  Decoder decoder{.vocabulary = config.count("vocab_size"),
                  .width = width,
                  .inner_width = config.count_or("n_inner", 4 * width),
                  .heads = heads,
                  .kv_heads = heads,
                  .head_width = width / heads,
                  .context = config.either("max_position_embeddings", "n_positions").count(),
                  .activation = read_activation(config["activation_function"]),
                  .epsilon = config["layer_norm_epsilon"].number(),
                  .names = {.body = "transformer.",
                            .words = "wte",
                            .layers = "h",
                            .last_norm = "ln_f",
                            .attention_norm = "ln_1",
                            .attention_out = "attn.c_proj",
                            .mlp_norm = "ln_2",
                            .mlp_up = "mlp.c_fc",
                            .mlp_down = "mlp.c_proj",
                            .positions = "wpe",
                            .mlp_gate = "",
                            .joined_qkv = "attn.c_attn"},
                  .norm = NormKind::Layer,
                  .has_qkv_bias = true,
                  .has_out_bias = true,
                  .has_mlp_bias = true,
                  .stores_in_by_out = true};
  refuse_windows(decoder, config);
  const double scale = config["scale_attn_weights"].flag() ? 1 / std::sqrt(decoder.head_width) : 1;
  const int64_t layers =
      config.either("num_hidden_layers", "n_layer").integer(1, max_decoder_layers);
  for (int64_t i = 1; i <= layers; ++i) {
    const bool falls = config["scale_attn_by_inverse_layer_idx"].is_set();
    decoder.layers.push_back({.score_scale = falls ? scale / static_cast<double>(i) : scale});
  }
  return decoder;
}

struct Family {
  Decoder (*read)(const Config&);
  std::string_view defaults;
};

const std::map<std::string, Family>& families() {
  constexpr std::string_view gemma_defaults = R"({"vocab_size": 262208, "hidden_size": 2304,
      "intermediate_size": 9216, "num_hidden_layers": 26, "num_attention_heads": 8,
      "num_key_value_heads": 4, "head_dim": 256, "hidden_activation": "gelu_pytorch_tanh",
      "max_position_embeddings": 131072, "tie_word_embeddings": true, "rope_theta": 1000000,
      "rope_local_base_freq": 10000, "query_pre_attn_scalar": 256, "sliding_window": 4096,
      "sliding_window_pattern": 6})";
  static const std::map<std::string, Family> all{
      {"gemma3", {gemma3, gemma_defaults}},
      {"gemma3_text", {gemma3, gemma_defaults}},
      {"gpt2", {gpt2, R"({"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12,
          "n_head": 12, "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5,
          "scale_attn_weights": true, "tie_word_embeddings": true})"}},
      {"llama", {llama, R"({"vocab_size": 32000, "intermediate_size": 11008,
          "max_position_embeddings": 2048})"}},
      {"mistral", {mistral, R"({"vocab_size": 32000, "intermediate_size": 14336,
          "num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096})"}},
      {"phi3", {phi3, R"({"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
          "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
          "rms_norm_eps": 1e-5})"}},
      {"qwen2", {qwen2, R"({"vocab_size": 151936, "intermediate_size": 22016,
          "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096,
          "max_window_layers": 28})"}},
      {"qwen3", {qwen3, R"({"vocab_size": 151936, "intermediate_size": 22016, "head_dim": 128,
          "num_key_value_heads": 32, "max_position_embeddings": 32768, "sliding_window": 4096,
          "max_window_layers": 28})"}},
      {"smollm3", {smollm3, R"({"vocab_size": 128256, "hidden_size": 2048,
          "intermediate_size": 11008, "num_hidden_layers": 36, "num_attention_heads": 16,
          "num_key_value_heads": 4, "max_position_embeddings": 32768, "rope_theta": 2000000,
          "no_rope_layer_interval": 4, "tie_word_embeddings": true})"}},
  };
  return all;
}

}  // namespace

std::vector<std::string> decoder_types() {
  const auto types = std::views::keys(families());
  return {types.begin(), types.end()};
}

Decoder read_decoder(const Json& config) {
  const std::string type = config["model_type"].text();
  const Family& family = families().at(type);
  const Config outer(config, family.defaults);
  // Beside a text model, Gemma 3 has one for images, which is left out.
  const Config text = type == "gemma3" ? Config(config["text_config"], family.defaults) : outer;
  for (const Config& each : {outer, text}) {
    each.refuse_if_set({"quantization_config", "per_layer_config", "configuration_files",
                        "add_cross_attention", "pruned_heads", "attention_chunk_size",
                        "rope_interleaved"});
    require<huggingface::Unsupported>(
        each["is_causal"].is_null() || each["is_causal"].flag(),
        "config.json turns \"is_causal\" off, which is not supported");
  }
  Decoder decoder = family.read(text);
  decoder.ties_words = outer["tie_word_embeddings"].flag();
  return decoder;
}

}  // namespace trivet::models
