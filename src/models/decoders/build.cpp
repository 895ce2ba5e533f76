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

bool has_head(const Json& architectures, Choices& choices) {
  const std::string chosen = choices.pick("head", {"causal-lm", "none"});
  if (choices.has("head") || !architectures.is_set()) return chosen != "none";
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
DType cache_type(Network& net, const Decoder& decoder, Precision precision, Choices& choices) {
  const std::string chosen = choices.pick("cache", {"fp16", "fp32"});
  if (choices.has("cache")) return chosen == "fp16" ? DType::F16 : DType::F32;
  const Value words = net.weight(decoder.names.body + decoder.names.words + ".weight",
                                 {decoder.vocabulary, decoder.width}, shifts);
  const bool is_float32 =
      precision == Precision::Own ? words->operands.empty() : precision == Precision::FP32;
  return is_float32 ? DType::F32 : DType::F16;
}

}  // namespace

Graph import_decoder(const std::string& folder, const Json& config, const CompileOptions& options) {
  const Decoder decoder = read_decoder(config);
  Choices choices(options.model_options);
  const std::string entry = choices.pick("entry", {"all", "main", "generate"});
  const bool with_head = entry == "generate" || has_head(config["architectures"], choices);
  const bool has_main = entry != "generate";
  const bool generates = entry != "main" && with_head;

  std::vector<DeclaredInput> inputs;
  const auto declare = [&](std::string_view name, const std::vector<Size>& shape) {
    inputs.push_back({std::string(name), DType::I64, shape});
  };
  for (const char* name : {"input_ids", "attention_mask"}) {
    if (has_main) declare(name, {"batch", "seq"});
  }
  if (generates) std::ranges::copy(inputs_of_generate(), std::back_inserter(inputs));
  Network net(options, inputs,
              huggingface::CheckpointWeights(
                  text_tensors(huggingface::read_tensors(folder, config)), decoder.names.body));
  if (decoder.ties_words)
    net.tie("lm_head.weight", decoder.names.body + decoder.names.words + ".weight");

  Origin& origin = net.graph().origin;
  std::vector<NamedValue> outputs;
  if (generates) {
    outputs = generate(net, decoder, cache_type(net, decoder, options.precision, choices));
    origin.metadata = std::make_shared<const std::map<std::string, std::string>>(
        generation_metadata(folder, config, decoder));
  }
  if (has_main) {
    origin.operators.clear();  // They are the same ones again.
    outputs.push_back(forward(net, decoder, with_head));
  }
  choices.finish();
  return std::move(net).finish(outputs);
}

}  // namespace trivet::models
