#include "models/decoders/build.h"

#include <algorithm>

#include "frontend/huggingface/checkpoint.h"
#include "frontend/refuse_where.h"
#include "models/decoders/families.h"
#include "models/decoders/generate.h"
#include "models/decoders/generation_config.h"
#include "models/decoders/network.h"
#include "models/sentences/packing.h"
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
  require<huggingface::Unsupported>(
      saved.ends_with("Model"),
      "config.json names the architecture {}, whose head is not supported: the option head=none "
      "gives the model without it",
      quote(saved));
  return false;
}

std::string chosen_head(const SentenceModel* checkpoint, Choices& choices) {
  std::vector<std::string> offered{"causal-lm", "none"};
  if (checkpoint != nullptr) offered.emplace_back(embedding_head);
  std::string head = choices.pick("head", offered);
  if (choices.has("head") || checkpoint == nullptr) return head;
  return checkpoint->embeds() || !has_head(checkpoint->config()["architectures"]) ? "none" : head;
}

/// The ids and the bools that are false for padding, as [batch, length].
struct Batch {
  Value ids;
  Value kept;
};

Batch read_batch(Network& net, const Decoder& decoder) {
  // By this name the runtime knows that the mask may be left out: see runtime/exec/text_inputs.h.
  net.layer("inputs", "UntypedTokens");
  const Value given = net.input("input_ids");
  const Value ids = refuse_where(ops::less(given, ops::scalar_like(given, 0)),
                                 "input_ids has a negative id", given);
  const Dim length = ids.dim(1);
  net.graph().check({decoder.context - length,
                     "the sequence has {} tokens, and the model takes at most {}",
                     {length, decoder.context}});
  const Value mask = ops::conform(net.input("attention_mask"), ids.shape(), "attention_mask");
  return {ids, ops::cast(mask, DType::Bool)};
}

Value forget(Value x, const std::string& /*name*/) { return x; }

Value decode_padded(Network& net, const Decoder& decoder, const Batch& batch) {
  const Dim length = batch.ids.dim(1);
  return decode(net, decoder,
                {batch.ids,
                 ops::iota(net.graph(), length),
                 ops::dim_like(batch.ids, length),
                 {.visible = ops::unsqueeze(batch.kept, {1, 2})},
                 forget});
}

/// With the norm after the last layer.
Value decode_packed(Network& net, const Decoder& decoder, const Batch& batch) {
  const Packing packing(net, batch.kept, false);
  const Value states = decode(
      net, decoder,
      {packing.pack(batch.ids), packing.positions,
       packing.for_each_token(packing.ends - packing.begins),
       packing.keep_apart({.visible = ops::unsqueeze(packing.pack(batch.kept), {1, 2})}), forget});
  return packing.unpack(last_hidden_state(net, decoder, states));
}

std::vector<NamedValue> forward(Network& net, const Decoder& decoder,
                                const DecoderEntries& entries) {
  const Batch batch = read_batch(net, decoder);
  if (entries.has_head)
    return {{"logits", logits(net, decoder, decode_padded(net, decoder, batch))}};
  const Value states = entries.packs
                           ? decode_packed(net, decoder, batch)
                           : last_hidden_state(net, decoder, decode_padded(net, decoder, batch));
  if (entries.only_embeds) return {entries.modules->embedding(net, states, batch.kept)};
  std::vector<NamedValue> outputs{{"last_hidden_state", states}};
  if (entries.modules != nullptr)
    std::ranges::copy(entries.modules->features(net, states, batch.kept),
                      std::back_inserter(outputs));
  return outputs;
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
  if (modules != nullptr) std::ranges::copy(modules->inputs(), std::back_inserter(all));
  if (generates) std::ranges::copy(inputs_of_generate(), std::back_inserter(all));
  return all;
}

DecoderEntries choose_entries(const CompileOptions& options, const SentenceModel* checkpoint) {
  Choices choices(options.model_options);
  const std::string entry = choices.pick("entry", {"all", "main", "generate"});
  DecoderEntries entries{.has_main = entry != "generate", .has_head = true};
  if (entries.has_main) {
    const std::string head = chosen_head(checkpoint, choices);
    entries.has_head = head == "causal-lm";
    entries.only_embeds = head == embedding_head;
    entries.packs = entries.only_embeds && skips_padding(choices, options, true);
    if (entries.only_embeds || (head == "none" && checkpoint != nullptr && checkpoint->embeds()))
      entries.modules = checkpoint;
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
    std::ranges::copy(forward(net, decoder, entries), std::back_inserter(outputs));
  }
  return std::move(net).finish(outputs);
}

Graph import_decoder(const SentenceModel& checkpoint, const CompileOptions& options) {
  const std::string& folder = checkpoint.folder();
  const Json& config = checkpoint.config();
  const Decoder decoder = read_decoder(config);
  const DecoderEntries entries = choose_entries(options, &checkpoint);
  Network net(options, entries.inputs(),
              huggingface::CheckpointWeights(
                  text_tensors(huggingface::read_tensors(folder, config)), decoder.names.body));
  Graph graph = build_decoder(std::move(net), decoder, entries);
  if (entries.generates) {
    graph.origin.metadata =
        std::make_shared<const Metadata>(generation_metadata(folder, config, decoder));
  }
  if (entries.modules != nullptr) {
    graph.origin.encodes_texts = true;
    graph.origin.metadata = checkpoint.metadata(decoder.context);
  }
  return graph;
}

}  // namespace trivet::models
