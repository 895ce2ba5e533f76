#include "models/decoders/generation_config.h"

#include "format/generation.h"
#include "frontend/huggingface/checkpoint.h"
#include "support/error.h"

namespace trivet::models {
namespace {

namespace key = generation::key;

void refuse_other_methods(const Json& settings, const char* file) {
  const auto refuse_if = [&](bool is_set, const char* name) {
    require(!is_set,
            "{} sets {}, which is not supported: remove it, or compile only the logits with the "
            "option entry=main",
            file, quote(name));
  };
  for (const char* name :
       {"bad_words_ids", "begin_suppress_tokens", "constraints", "dola_layers", "epsilon_cutoff",
        "eta_cutoff", "exponential_decay_length_penalty", "force_words_ids", "max_time",
        "min_length", "min_new_tokens", "no_repeat_ngram_size", "encoder_no_repeat_ngram_size",
        "penalty_alpha", "sequence_bias", "suppress_tokens", "token_healing", "top_h",
        "watermarking_config"})
    refuse_if(settings[name].is_set(), name);
  for (const char* name : {"forced_bos_token_id", "forced_eos_token_id"})
    refuse_if(!settings[name].is_null(), name);
  for (const char* name : {"encoder_repetition_penalty", "guidance_scale", "num_beams",
                           "num_return_sequences", "typical_p"})
    refuse_if(settings[name].number_or(1) != 1, name);
}

std::vector<int64_t> ids_in(const Json& ids) {
  std::vector<int64_t> all;
  if (ids.is_null()) return all;
  for (const Json& id : ids.is_list() ? ids.elements() : std::vector{ids})
    all.push_back(id.integer(-1, INT32_MAX));
  return all;
}

}  // namespace

Metadata context_metadata(const Decoder& decoder) {
  Metadata metadata{{key::context, fmt::to_string(decoder.context)}};
  for (const Rotary& rotary : decoder.rotaries) {
    if (rotary.long_frequencies.empty()) continue;
    require(metadata.emplace(key::short_context, fmt::to_string(rotary.short_context)).second,
            "the model has two kinds of LongRoPE");
  }
  return metadata;
}

Metadata generation_metadata(const std::string& folder, const Json& config,
                             const Decoder& decoder) {
  Metadata metadata = context_metadata(decoder);
  metadata.merge(huggingface::read_tokenizer_files(folder));
  if (auto bytes = huggingface::read_whole(folder, "generation_config.json"))
    metadata["generation_config.json"] = std::move(*bytes);
  const Json own = huggingface::read_settings(folder, "generation_config.json");
  const bool has_own = metadata.contains("generation_config.json");
  const Json& settings = has_own ? own : config;
  refuse_other_methods(settings, has_own ? "generation_config.json" : "config.json");
  const auto set = [&](const char* name, const auto& value) {
    metadata[name] = fmt::to_string(value);
  };
  set(key::eos_ids, fmt::join(ids_in(settings["eos_token_id"]), " "));
  set(key::max_new_tokens, own["max_new_tokens"].number_or(0));
  set(key::max_length, own["max_length"].number_or(0));
  const bool samples = settings["do_sample"].is_set();
  set(key::temperature, samples ? settings["temperature"].number_or(1) : 0);
  set(key::top_k, settings["top_k"].number_or(samples ? usual_top_k : 0));
  set(key::top_p, settings["top_p"].number_or(1));
  set(key::min_p, settings["min_p"].number_or(0));
  set(key::repetition_penalty, settings["repetition_penalty"].number_or(1));
  return metadata;
}

}  // namespace trivet::models
