#include "models/encoders/sentence_model.h"

#include <algorithm>
#include <ranges>

#include "models/encoders/heads.h"
#include "models/encoders/pooling.h"
#include "ops/math/math.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::models {
namespace {

constexpr const char* token_embeddings = "token_embeddings";
constexpr const char* sentence_embedding = "sentence_embedding";

/// What the modules hand on, by name.
using Features = std::map<std::string, Value>;

/// The last word of `path`, if that is in `package`. Classes move within one between releases.
std::string class_in(std::string_view package, const std::string& path) {
  return path.starts_with(fmt::format("{}.", package)) ? path.substr(path.rfind('.') + 1) : "";
}

std::string kind_of(const huggingface::SavedModule& module) {
  return class_in("sentence_transformers", module.type);
}

/// Early releases named the file after the family.
Json read_transformer_settings(const huggingface::SavedModule& module) {
  require(kind_of(module) == "Transformer",
          "modules.json begins with the module {}, where only a Transformer is supported",
          quote(module.type));
  const auto read = [&](std::string_view family) {
    return huggingface::read_settings(module.folder,
                                      fmt::format("sentence_{}_config.json", family));
  };
  for (const char* family : {"bert", "roberta", "distilbert", "albert", "xlm-roberta"}) {
    if (Json settings = read(family); settings.is_set()) return settings;
  }
  return read("bert");
}

/// These would change the model as it is loaded.
void refuse_overrides(const Json& settings) {
  for (const char* key : {"config_args", "config_kwargs", "model_args", "model_kwargs"}) {
    if (settings[key].is_set()) settings[key].refuse("empty");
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

Value linear(const Module& module, const std::string& name, Value x, int64_t width, bool has_bias) {
  if (has_bias) return module.dense(name, x, width);
  module.layer(name, "Dense");
  return ops::dense(x, module.weight(name + ".weight", {width, width_of(x)}, shifts), {});
}

/// A module, as it is applied.
struct Step {
  const TextModel& model;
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
  const Value y = activation.apply(linear(module, "linear", x, width, config["bias"].flag()));
  if (!config["use_residual"].is_set()) return y;
  return y + (width == width_of(x) ? x : linear(module, "residual", x, width, false));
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

void pooling(Step& step, Features& features) {
  const Value states = features.at(token_embeddings);
  require(states.rank() == 3, "modules.json has a Pooling module after the tokens are gone");
  step.module.layer("pool", "Pooling");
  features[sentence_embedding] = pool_tokens(step.config, states, step.model.source.kept);
}

void apply(const TextModel& model, const huggingface::SavedModule& saved, size_t position,
           Features& features) {
  static const std::map<std::string, void (*)(Step&, Features&)> kinds{
      {"Dense", rewrite<dense>}, {"Normalize", rewrite<normalize>}, {"Pooling", pooling}};
  const std::string kind = kind_of(saved);
  require(kinds.contains(kind),
          "modules.json has the module {}, where only {} are supported: the option head=encoder "
          "gives the model without its modules",
          quote(saved.type), fmt::join(std::views::keys(kinds), ", "));
  Step step{model, model.head.child(fmt::format("{}_{}", position, kind)), saved.folder,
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

SentenceModel::SentenceModel(std::string folder, std::vector<huggingface::SavedModule> modules)
    : folder_(std::move(folder)),
      modules_(std::move(modules)),
      settings_(read_transformer_settings(modules_.front())) {
  refuse_overrides(settings_);
}

bool SentenceModel::embeds() const {
  const Json task = settings_["transformer_task"];
  return modules_.size() > 1 || task.is_null() || task.text() == "feature-extraction";
}

Outputs SentenceModel::embed(const TextModel& model, Value states) const {
  Features features{{token_embeddings, states}};
  for (size_t i = 1; i < modules_.size(); ++i) apply(model, modules_[i], i, features);
  refuse_other_features(settings_);
  truncate(folder_, features);
  Outputs outputs = states_only(model, states);
  for (const auto& [name, x] : features) {
    if (x != states) outputs.push_back({name, x.rank() == 3 ? model.ports.per_token(x) : x});
  }
  return outputs;
}

}  // namespace trivet::models
