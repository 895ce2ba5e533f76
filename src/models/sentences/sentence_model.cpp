#include "models/sentences/sentence_model.h"

#include <algorithm>
#include <ranges>

#include "format/generation.h"
#include "models/layers/activations.h"
#include "models/sentences/pooling.h"
#include "ops/math/math.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

constexpr const char* token_embeddings = "token_embeddings";
constexpr const char* sentence_embedding = "sentence_embedding";
constexpr const char* usual_settings = "sentence_bert_config.json";
constexpr const char* prompt_length = "prompt_length";

/// What the modules hand on, by name.
using Features = std::map<std::string, Value>;

/// The last word of `path`, if that is in `package`. Classes move within one between releases.
std::string class_in(std::string_view package, const std::string& path) {
  return path.starts_with(fmt::format("{}.", package)) ? path.substr(path.rfind('.') + 1) : "";
}

std::string kind_of(const huggingface::SavedModule& module) {
  return class_in("sentence_transformers", module.type);
}

std::string transformer_folder(const std::string& root,
                               const std::vector<huggingface::SavedModule>& modules) {
  if (modules.empty()) return root;
  require<huggingface::Unsupported>(
      kind_of(modules.front()) == "Transformer",
      "modules.json begins with the module {}, where only a Transformer is supported",
      quote(modules.front().type));
  return modules.front().folder;
}

/// Early releases named the file after the family.
std::string name_of_settings(const std::string& folder) {
  for (const char* family : {"roberta", "distilbert", "albert", "xlm-roberta"}) {
    const std::string name = fmt::format("sentence_{}_config.json", family);
    if (huggingface::read_settings(folder, name).is_set() &&
        !huggingface::read_settings(folder, usual_settings).is_set())
      return name;
  }
  return usual_settings;
}

bool is_causal(const Json& config) {
  const Json architectures = config["architectures"];
  return architectures.is_set() && architectures.elements().front().text().ends_with("ForCausalLM");
}

/// These would change the model as it is loaded.
void refuse_overrides(const Json& settings) {
  for (const char* key : {"config_args", "config_kwargs", "model_args", "model_kwargs"}) {
    if (settings[key].is_set()) throw huggingface::Unsupported(settings[key].refusal("empty"));
  }
}

/// The Transformer must hand on its last states, and under the usual name.
void refuse_other_features(const Json& settings) {
  settings["transformer_task"].expect_if_given("feature-extraction");
  settings["module_output_name"].expect_if_given(token_embeddings);
  if (!settings["modality_config"].is_set()) return;
  const Json text = settings["modality_config"]["text"];
  text["method"].expect_if_given("forward");
  text["method_output_name"].expect_if_given("last_hidden_state");
}

Activation read_torch_activation(const Json& name) {
  static const std::map<std::string, std::string> known{
      {"GELU", "gelu"},       {"Hardswish", "hardswish"},
      {"Identity", "linear"}, {"LeakyReLU", "leaky_relu"},
      {"Mish", "mish"},       {"ReLU", "relu"},
      {"ReLU6", "relu6"},     {"SiLU", "silu"},
      {"Sigmoid", "sigmoid"}, {"Tanh", "tanh"}};
  const auto found = known.find(class_in("torch.nn", name.text()));
  if (found == known.end())
    name.refuse(fmt::format("one of torch.nn's {}", fmt::join(std::views::keys(known), ", ")));
  return activations().at(found->second);
}

/// A module, as it is applied.
struct Step {
  Value kept;
  Module module;
  std::string folder;
  Json config;
};

Value dense(Step& step, Value x) {
  Json& config = step.config;
  config.fill_in(R"({"bias": true, "activation_function": "torch.nn.Tanh"})");
  const Module& module = step.module;
  module.net().load(huggingface::read_tensors(step.folder, config), module.path(""));
  const int64_t width = config["out_features"].count();
  const Activation activation = read_torch_activation(config["activation_function"]);
  const Value y = activation.apply(module.linear("linear", x, width, config["bias"].flag()));
  if (!config["use_residual"].is_set()) return y;
  return y + (width == width_of(x) ? x : module.linear("residual", x, width, false));
}

Value normalize(Step& step, Value x) {
  step.module.layer("norm", "Normalize");
  return x / ops::maximum(ops::sqrt(ops::sum(x * x, {-1})), ops::scalar_like(x, 1e-12));
}

/// Applies a module whose config says which feature it reads, and which it writes.
template <Value (*Transform)(Step&, Value)>
void rewrite(Step& step, Features& features) {
  step.config.fill_in(R"({"module_input_name": "sentence_embedding"})");
  const Json input = step.config["module_input_name"];
  const Json output = step.config["module_output_name"];
  if (!features.contains(input.text())) input.refuse("made by an earlier module");
  const Value result = Transform(step, features.at(input.text()));
  features[(output.is_null() ? input : output).text()] = result;
}

Value after_prompt(const Step& step) {
  const Value lengths =
      ops::conform(step.module.net().input(prompt_length), {step.kept.dim(0)}, prompt_length);
  const Value first = ops::arg_extreme(Op::Max, ops::cast(step.kept, DType::I32), 1);
  const Value end = first + ops::unsqueeze(lengths, {1});
  return ops::apply(Op::And,
                    {step.kept, ops::apply(Op::LessEqual, {end, ops::coordinate(step.kept, 1)})});
}

void pooling(Step& step, Features& features) {
  const Value states = features.at(token_embeddings);
  require(states.rank() == 3, "modules.json has a Pooling module after the tokens are gone");
  step.module.layer("pool", "Pooling");
  const Value kept = skips_prompt(step.config) ? after_prompt(step) : step.kept;
  features[sentence_embedding] = pool_tokens(step.config, states, kept);
}

void apply(Network& net, Value kept, const huggingface::SavedModule& saved, size_t position,
           Features& features) {
  static const std::map<std::string, void (*)(Step&, Features&)> kinds{
      {"Dense", rewrite<dense>}, {"Normalize", rewrite<normalize>}, {"Pooling", pooling}};
  const std::string kind = kind_of(saved);
  require<huggingface::Unsupported>(
      kinds.contains(kind),
      "modules.json has the module {}, where only {} are supported: the option head=encoder "
      "gives the model without its modules",
      quote(saved.type), fmt::join(std::views::keys(kinds), ", "));
  Step step{kept, Module(net).child(fmt::format("{}_{}", position, kind)), saved.folder,
            huggingface::read_settings(saved.folder, "config.json")};
  kinds.at(kind)(step, features);
}

/// Some models are trained so that the first elements of an embedding serve on their own.
void truncate(const std::string& folder, Features& features) {
  const Json width =
      huggingface::read_settings(folder, "config_sentence_transformers.json")["truncate_dim"];
  if (width.is_null() || !features.contains(sentence_embedding)) return;
  Value& x = features.at(sentence_embedding);
  x = ops::narrow(x, -1, 0, std::min(width.count(), width_of(x)));
}

}  // namespace

SentenceModel::SentenceModel(std::string folder)
    : root_(std::move(folder)),
      modules_(huggingface::read_modules(root_)),
      folder_(transformer_folder(root_, modules_)),
      config_(huggingface::read_config(folder_)),
      settings_(modules_.empty() ? Json("{}", usual_settings)
                                 : huggingface::read_settings(folder_, name_of_settings(folder_))) {
  refuse_overrides(settings_);
}

bool SentenceModel::embeds() const {
  const Json task = settings_["transformer_task"];
  return modules_.size() > 1 ||
         (!modules_.empty() && (task.is_null() || task.text() == "feature-extraction"));
}

std::vector<Json> SentenceModel::poolings() const {
  std::vector<Json> configs;
  for (const huggingface::SavedModule& module : modules_) {
    if (kind_of(module) == "Pooling")
      configs.push_back(huggingface::read_settings(module.folder, "config.json"));
  }
  return configs;
}

bool SentenceModel::reads_first_token() const {
  const std::vector<Json> configs = poolings();
  return !configs.empty() && std::ranges::all_of(configs, pools_first_token);
}

std::vector<DeclaredInput> SentenceModel::inputs() const {
  if (std::ranges::none_of(poolings(), skips_prompt)) return {};
  return {{prompt_length, DType::I64, std::vector<Size>{"batch"}}};
}

std::vector<NamedValue> SentenceModel::features(Network& net, Value states, Value kept) const {
  if (modules_.empty()) {
    net.layer("pool", "Pooling");
    return {
        {sentence_embedding, pool_tokens(is_causal(config_) ? "lasttoken" : "mean", states, kept)}};
  }
  Features made{{token_embeddings, states}};
  for (size_t i = 1; i < modules_.size(); ++i) apply(net, kept, modules_[i], i, made);
  refuse_other_features(settings_);
  truncate(root_, made);
  std::vector<NamedValue> outputs;
  for (const auto& [name, x] : made) {
    if (x != states) outputs.push_back({name, x});
  }
  return outputs;
}

NamedValue SentenceModel::embedding(Network& net, Value states, Value kept) const {
  for (const NamedValue& feature : features(net, states, kept)) {
    if (feature.name == sentence_embedding && feature.value.rank() == 2) return feature;
  }
  fail("modules.json has no Pooling module, so the model gives no embedding of a sentence");
}

std::shared_ptr<const Metadata> SentenceModel::metadata(int64_t most_tokens) const {
  Metadata files = huggingface::read_tokenizer_files(folder_);
  const auto keep = [&](const char* key, const std::string& folder, const std::string& name) {
    if (auto bytes = huggingface::read_whole(folder, name)) files[key] = std::move(*bytes);
  };
  keep("config.json", folder_, "config.json");
  if (!files.contains("tokenizer.json")) keep("vocab.txt", folder_, "vocab.txt");
  if (!modules_.empty()) {
    files[usual_settings] = "{}";
    keep(usual_settings, folder_, name_of_settings(folder_));
    keep("config_sentence_transformers.json", root_, "config_sentence_transformers.json");
  }
  files[generation::key::context] = fmt::to_string(most_tokens);
  return std::make_shared<const Metadata>(std::move(files));
}

}  // namespace trivet::models
