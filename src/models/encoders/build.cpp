#include "models/encoders/build.h"

#include <algorithm>
#include <array>

#include "models/encoders/heads.h"
#include "models/layers/choices.h"

namespace trivet::models {
namespace {

struct HeadName {
  Head head;
  std::string_view option;
  std::string_view class_suffix;  ///< Empty if `transformers` has no such class.
};

constexpr std::array<HeadName, 11> head_names{{
    {Head::None, "none", "Model"},
    {Head::Encoder, "encoder", ""},
    {Head::MaskedLM, "masked-lm", "ForMaskedLM"},
    {Head::PreTraining, "pre-training", "ForPreTraining"},
    {Head::NextSentencePrediction, "next-sentence-prediction", "ForNextSentencePrediction"},
    {Head::SequenceClassification, "sequence-classification", "ForSequenceClassification"},
    {Head::MultipleChoice, "multiple-choice", "ForMultipleChoice"},
    {Head::TokenClassification, "token-classification", "ForTokenClassification"},
    {Head::QuestionAnswering, "question-answering", "ForQuestionAnswering"},
    {Head::ConditionalGeneration, "conditional-generation", "ForConditionalGeneration"},
    {Head::SentenceEmbedding, embedding_head, ""},
}};

std::vector<Family> families() {
  return {albert_family(),  bart_family(),       bert_family(),       distilbert_family(),
          electra_family(), mobilebert_family(), modernbert_family(), mpnet_family(),
          roberta_family(), xlm_roberta_family()};
}

Family find_family(const Json& model_type) {
  for (Family family : families()) {
    family.heads[Head::Encoder] = states_only;
    if (family.model_type == model_type.text()) return family;
  }
  model_type.refuse("one of " + list_names(encoder_types()));
}

/// Settings with which the model would compute something else than what is built here.
void refuse_variants(const Json& config) {
  for (const char* key :
       {"is_decoder", "is_causal", "add_cross_attention", "pruned_heads", "quantization_config",
        "auto_map", "per_layer_config", "configuration_files"}) {
    require<huggingface::Unsupported>(!config[key].is_set(),
                                      "config.json sets {}, which is not supported", quote(key));
  }
  const Json positions = config["position_embedding_type"];
  if (!positions.is_null() && positions.text() != "absolute")
    throw huggingface::Unsupported(positions.refusal(quote("absolute")));
}

/// Leaves the config as `transformers` has it after loading.
void complete(Json& config, const Family& family) {
  for (const auto& [alias, key] : family.aliases) config.apply_alias(alias, key);
  config.fill_in(family.defaults);
  config.fill_in(R"({"tie_word_embeddings": true})");
}

Head saved_head(const Family& family, const Json& architectures) {
  if (!architectures.is_set()) return Head::None;
  const std::string saved = architectures.elements().front().text();
  std::vector<std::string> classes;
  for (const auto& [head, option, suffix] : head_names) {
    if (!family.heads.contains(head) || suffix.empty()) continue;
    classes.push_back(fmt::format("{}{}", family.class_name, suffix));
    if (classes.back() == saved) return head;
  }
  fail<huggingface::Unsupported>(
      "config.json names the architecture {}, which is not among {}: the option head=none gives "
      "the model without its head",
      quote(saved), list_names(classes));
}

std::optional<Head> chosen_head(const Family& family, bool is_saved, Choices& choices) {
  std::vector<std::string> offered;
  for (const HeadName& name : head_names) {
    if (family.heads.contains(name.head) || (is_saved && name.head == Head::SentenceEmbedding))
      offered.emplace_back(name.option);
  }
  const std::string chosen = choices.pick("head", offered);
  if (!choices.has("head")) return std::nullopt;
  return std::ranges::find(head_names, chosen, &HeadName::option)->head;
}

/// `sentence-transformers` saves an embedder's network as the class that has no head.
void refuse_embedder(const SentenceModel& checkpoint, const Json& config) {
  const Json classes = config["architectures"];
  require(!checkpoint.embeds() || !classes.is_set() ||
              !classes.elements().front().text().ends_with("Model"),
          "it was saved to embed and has no classifier, so it is no cross-encoder: try Embedder");
}

Ports choose_ports(const Family& family, Head head, Choices& choices) {
  const auto is_input = [&](const std::string& key, const std::string& otherwise, bool usually) {
    std::vector<std::string> values{"input", otherwise};
    if (!usually) std::swap(values[0], values[1]);
    return choices.pick(key, values) == "input";
  };
  Ports ports{
      .time_major = choices.pick("layout", {"NT", "TN"}) == "TN",
      .by_length = choices.pick("mask", {"tensor", "valid_length"}) == "valid_length",
      .is_typed = family.extra == Extra::TokenTypes || family.extra == Extra::IdleTokenTypes,
      .has_choices = head == Head::MultipleChoice};
  if (ports.is_typed)
    ports.has_types = is_input("token_types", "zeros", family.extra == Extra::TokenTypes);
  if (family.extra == Extra::Decoder && head != Head::Encoder)
    ports.has_target = is_input("decoder_ids", "shifted", head == Head::ConditionalGeneration);
  return ports;
}

int64_t saved_labels(const Family& family, const Json& config) {
  if (config["num_labels"].is_set()) return config["num_labels"].count();
  return config["id2label"].is_set() ? std::ssize(config["id2label"].keys()) : family.labels;
}

/// The first output of the model without a head, which is BART's decoder's.
Value last_states(const Family& family, const TextModel& model, Value states) {
  if (family.extra != Extra::Decoder) return states;
  return model.ports.per_token(family.heads.at(Head::None)(model, states).front().value);
}

Reads states_read(const Family& family, const Json& config, Head head,
                  const SentenceModel* checkpoint) {
  if (head == Head::SentenceEmbedding && family.extra != Extra::Decoder)
    return checkpoint->reads_first_token() ? Reads::FirstKept : Reads::Kept;
  const bool classifies = head == Head::SequenceClassification || head == Head::MultipleChoice ||
                          head == Head::NextSentencePrediction;
  return classifies ? family.classifier_reads(config, head) : Reads::All;
}

/// What the options and the files ask for.
struct Request {
  Head head;
  bool has_modules;  ///< Whether those of `sentence-transformers` follow the network.
  Ports ports;
  int64_t labels;
  Reads reads;  ///< `All` unless the batch is packed.
};

Request read_request(const Family& family, const Json& config, const SentenceModel* checkpoint,
                     const CompileOptions& options) {
  const bool is_saved = checkpoint != nullptr;
  Choices choices(options.model_options);
  require<InputError>(!choices.has("entry"),
                      "{} is an encoder, which generates no text and has no option \"entry\"",
                      quote(family.model_type));
  const std::optional<Head> chosen = chosen_head(family, is_saved, choices);
  Head head = chosen.value_or(Head::None);
  const bool has_modules =
      head == Head::SentenceEmbedding || (head == Head::None && is_saved && checkpoint->embeds());
  if (!chosen && !has_modules) head = saved_head(family, config["architectures"]);
  if (head == Head::SequenceClassification && is_saved) refuse_embedder(*checkpoint, config);
  const Ports ports = choose_ports(family, head, choices);
  int64_t labels = head == Head::MultipleChoice ? 1 : saved_labels(family, config);
  if (!is_saved && (head == Head::SequenceClassification || head == Head::TokenClassification))
    labels = choices.count("num_labels", labels);
  Reads reads = states_read(family, config, head, checkpoint);
  if (reads != Reads::All && !skips_padding(choices, options, is_saved)) reads = Reads::All;
  choices.finish();
  return {head, has_modules, ports, labels, reads};
}

Outputs embed(const SentenceModel& checkpoint, const TextModel& model, Head head, Value states) {
  Network& net = model.head.net();
  const Value kept = model.source.last_kept();
  if (head == Head::SentenceEmbedding) return {checkpoint.embedding(net, states, kept)};
  Outputs outputs = states_only(model, states);
  for (const auto& [name, x] : checkpoint.features(net, states, kept))
    outputs.push_back({name, x.rank() == 3 ? model.ports.per_token(x) : x});
  return outputs;
}

/// Without a `checkpoint`, the weights are made up.
Graph build(Json config, const SentenceModel* checkpoint, const CompileOptions& options) {
  const Family family = find_family(config["model_type"]);
  complete(config, family);
  refuse_variants(config);
  const auto [head, has_modules, ports, labels, reads] =
      read_request(family, config, checkpoint, options);

  const std::string prefix(family.prefix);
  std::optional<huggingface::CheckpointWeights> weights;
  if (checkpoint != nullptr)
    weights.emplace(huggingface::read_tensors(checkpoint->folder(), config), prefix);
  std::vector<DeclaredInput> inputs = ports.declare();
  if (has_modules) std::ranges::copy(checkpoint->inputs(), std::back_inserter(inputs));
  Network net(options, std::move(inputs), std::move(weights));
  const bool is_bare = has_modules || head == Head::None || head == Head::Encoder;
  TextModel model{.config = config,
                  .head = Module(net),
                  .body = Module(net, is_bare ? "" : prefix),
                  .ports = ports,
                  .source = ports.source(net),
                  .target = ports.target(net),
                  .labels = labels,
                  .word_scores = family.word_scores};
  if (reads != Reads::All) model.source.skip_padding(net, reads);
  if (config["tie_word_embeddings"].flag())
    net.tie(family.word_scores + ".weight", model.body.path(family.word_table + ".weight"));
  const Value states = model.source.unpack(family.encode(model));
  const Outputs outputs = has_modules
                              ? embed(*checkpoint, model, head, last_states(family, model, states))
                              : family.heads.at(head)(model, states);
  if (has_modules || (checkpoint != nullptr && head == Head::SequenceClassification)) {
    net.graph().origin.encodes_texts = true;
    net.graph().origin.metadata = checkpoint->metadata(model.count("max_position_embeddings") -
                                                       family.first_position(config));
  }
  return std::move(net).finish(outputs);
}

}  // namespace

std::vector<std::string> encoder_types() {
  std::vector<std::string> types;
  for (const Family& family : families()) types.emplace_back(family.model_type);
  return types;
}

Graph build_text_model(Json config, const CompileOptions& options) {
  return build(std::move(config), nullptr, options);
}

Graph import_text_model(const SentenceModel& checkpoint, const CompileOptions& options) {
  return build(checkpoint.config(), &checkpoint, options);
}

}  // namespace trivet::models
