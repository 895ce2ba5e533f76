#include "models/encoders/build.h"

#include <algorithm>
#include <array>

#include "frontend/huggingface/checkpoint.h"
#include "models/encoders/heads.h"
#include "models/encoders/sentence_model.h"
#include "models/layers/choices.h"

namespace trivet::models {
namespace {

struct HeadName {
  Head head;
  std::string_view option;
  std::string_view class_suffix;  ///< Empty if `transformers` has no such class.
};

constexpr std::array<HeadName, 10> head_names{{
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
}};

std::vector<Family> families() {
  return {albert_family(),  bart_family(),       bert_family(),    distilbert_family(),
          electra_family(), mobilebert_family(), roberta_family(), xlm_roberta_family()};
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
    require(!config[key].is_set(), "config.json sets {}, which is not supported", quote(key));
  }
  config["position_embedding_type"].expect_if_given("absolute");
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
  fail(
      "config.json names the architecture {}, which is not among {}: the option head=none gives "
      "the model without its head",
      quote(saved), list_names(classes));
}

std::optional<Head> chosen_head(const Family& family, Choices& choices) {
  std::vector<std::string> offered;
  for (const HeadName& name : head_names) {
    if (family.heads.contains(name.head)) offered.emplace_back(name.option);
  }
  const std::string chosen = choices.pick("head", offered);
  if (!choices.has("head")) return std::nullopt;
  return std::ranges::find(head_names, chosen, &HeadName::option)->head;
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

Graph build(Json config, const std::optional<std::string>& folder, const SentenceModel* sentences,
            const CompileOptions& options) {
  const Family family = find_family(config["model_type"]);
  complete(config, family);
  refuse_variants(config);

  Choices choices(options.model_options);
  const std::optional<Head> chosen = chosen_head(family, choices);
  const bool embeds = sentences != nullptr && chosen.value_or(Head::None) == Head::None;
  Head head = chosen.value_or(Head::None);
  if (!chosen && !embeds) head = saved_head(family, config["architectures"]);
  const Ports ports = choose_ports(family, head, choices);
  int64_t labels = head == Head::MultipleChoice ? 1 : saved_labels(family, config);
  if (!folder && (head == Head::SequenceClassification || head == Head::TokenClassification))
    labels = choices.count("num_labels", labels);
  choices.finish();

  const std::string prefix(family.prefix);
  std::optional<huggingface::CheckpointWeights> checkpoint;
  if (folder) checkpoint.emplace(huggingface::read_tensors(*folder, config), prefix);
  Network net(options, ports.declare(), std::move(checkpoint));
  const TextModel model{
      .config = config,
      .head = Module(net),
      .body = Module(net, head == Head::None || head == Head::Encoder ? "" : prefix),
      .ports = ports,
      .source = ports.source(net),
      .target = ports.target(net),
      .labels = labels,
      .word_scores = family.word_scores};
  if (config["tie_word_embeddings"].flag())
    net.tie(family.word_scores + ".weight", model.body.path(family.word_table + ".weight"));
  const Value states = family.encode(model);
  const Outputs outputs = embeds ? sentences->embed(model, last_states(family, model, states))
                                 : family.heads.at(head)(model, states);
  return std::move(net).finish(outputs);
}

}  // namespace

std::vector<std::string> encoder_types() {
  std::vector<std::string> types;
  for (const Family& family : families()) types.emplace_back(family.model_type);
  return types;
}

Graph build_text_model(Json config, const CompileOptions& options) {
  return build(std::move(config), std::nullopt, nullptr, options);
}

Graph import_text_model(const std::string& folder, const CompileOptions& options) {
  std::vector<huggingface::SavedModule> modules = huggingface::read_modules(folder);
  if (modules.empty()) return build(huggingface::read_config(folder), folder, nullptr, options);
  const SentenceModel sentences(folder, std::move(modules));
  const std::string& body = sentences.transformer_folder();
  return build(huggingface::read_config(body), body, sentences.embeds() ? &sentences : nullptr,
               options);
}

}  // namespace trivet::models
