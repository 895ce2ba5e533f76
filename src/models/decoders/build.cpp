#include "models/decoders/build.h"

#include <algorithm>

#include "frontend/huggingface/checkpoint.h"
#include "frontend/refuse_where.h"
#include "models/decoders/families.h"
#include "models/decoders/generate.h"
#include "models/decoders/generation_config.h"
#include "models/decoders/network.h"
#include "models/layers/choices.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

/// Gemma 3 keeps its text model beside one for images, and has had two ways to name that.
StoredTensors text_tensors(StoredTensors tensors) {
  StoredTensors renamed;
  for (auto& [stored, tensor] : tensors) {
    std::string name = stored;
    for (const std::string_view scope : {"model.language_model.", "language_model."}) {
      if (name.starts_with(scope)) name.erase(0, scope.size());
    }
    renamed.emplace(name, std::move(tensor));
  }
  return renamed;
}

bool has_head(const Json& architectures) {
  if (!architectures.is_set()) return true;
  const std::string saved = architectures.elements().front().text();
  for (const char* suffix : {"ForCausalLM", "LMHeadModel", "ForConditionalGeneration"}) {
    if (saved.ends_with(suffix)) return true;
  }
  require(
      saved.ends_with("Model"),
      "config.json names the architecture {}, whose head is not supported: the option head=none "
      "gives the model without it",
      quote(saved));
  return false;
}

NamedValue forward(Network& net, const Decoder& decoder, bool with_head) {
  // By this name the runtime knows that the mask may be left out: see runtime/exec/text_inputs.h.
  net.layer("inputs", "UntypedTokens");
  const Value given = net.input("input_ids");
  const Value ids = refuse_where(ops::less(given, ops::scalar_like(given, 0)),
                                 "input_ids has a negative id", given);
  const Dim length = ids.dim(1);
  net.graph().check({decoder.context - length,
                     "the sequence has {} tokens, and the model takes at most {}",
                     {length, decoder.context}});
  const Value kept = ops::cast(
      ops::conform(net.input("attention_mask"), ids.shape(), "attention_mask"), DType::Bool);
  const Value states = decode(net, decoder,
                              {ids,
                               ops::iota(net.graph(), length),
                               ops::dim_like(ids, length),
                               {.visible = ops::unsqueeze(kept, {1, 2})},
                               [](Value x, const std::string&) { return x; }});
  if (with_head) return {"logits", logits(net, decoder, states)};
  return {"last_hidden_state", last_hidden_state(net, decoder, states)};
}

/// A cache is as exact as float32 weights are, and otherwise takes half of the memory.
std::optional<DType> chosen_cache(Precision precision, Choices& choices) {
  const std::string chosen = choices.pick("cache", {"fp16", "fp32"});
  if (choices.has("cache")) return chosen == "fp16" ? DType::F16 : DType::F32;
  if (precision == Precision::Own) return std::nullopt;
  return precision == Precision::FP32 ? DType::F32 : DType::F16;
}

std::string words_of(const Decoder& decoder) {
  return decoder.names.body + decoder.names.words + ".weight";
}

DType usual_cache(Network& net, const Decoder& decoder) {
  const Value words = net.weight(words_of(decoder), {decoder.vocabulary, decoder.width}, shifts);
  return words->operands.empty() ? DType::F32 : DType::F16;
}

}  // namespace

std::vector<DeclaredInput> DecoderEntries::inputs() const {
  std::vector<DeclaredInput> all;
  for (const char* name : {"input_ids", "attention_mask"}) {
    if (has_main) all.push_back({name, DType::I64, std::vector<Size>{"batch", "seq"}});
  }
  if (generates) std::ranges::copy(inputs_of_generate(), std::back_inserter(all));
  return all;
}

DecoderEntries choose_entries(const CompileOptions& options,
                              const std::function<bool()>& was_saved_with_head) {
  Choices choices(options.model_options);
  const std::string entry = choices.pick("entry", {"all", "main", "generate"});
  DecoderEntries entries{.has_main = entry != "generate", .has_head = true};
  if (entries.has_main) {
    const std::string head = choices.pick("head", {"causal-lm", "none"});
    entries.has_head = choices.has("head") ? head != "none" : was_saved_with_head();
  }
  entries.generates = entry != "main" && entries.has_head;
  if (entries.generates) entries.cache = chosen_cache(options.precision, choices);
  choices.finish();
  return entries;
}

Graph build_decoder(Network&& net, const Decoder& decoder, const DecoderEntries& entries) {
  if (decoder.ties_words) net.tie("lm_head.weight", words_of(decoder));
  std::vector<NamedValue> outputs;
  if (entries.generates)
    outputs = generate(net, decoder, entries.cache ? *entries.cache : usual_cache(net, decoder));
  if (entries.has_main) {
    net.graph().origin.operators.clear();  // They are the same ones again.
    outputs.push_back(forward(net, decoder, entries.has_head));
  }
  return std::move(net).finish(outputs);
}

Graph import_decoder(const std::string& folder, const Json& config, const CompileOptions& options) {
  const Decoder decoder = read_decoder(config);
  const DecoderEntries entries =
      choose_entries(options, [&] { return has_head(config["architectures"]); });
  Network net(options, entries.inputs(),
              huggingface::CheckpointWeights(
                  text_tensors(huggingface::read_tensors(folder, config)), decoder.names.body));
  Graph graph = build_decoder(std::move(net), decoder, entries);
  if (entries.generates) {
    graph.origin.metadata =
        std::make_shared<const Metadata>(generation_metadata(folder, config, decoder));
  }
  return graph;
}

}  // namespace trivet::models
