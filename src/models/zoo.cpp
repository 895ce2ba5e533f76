#include "models/zoo.h"

#include <array>
#include <variant>

#include "models/encoders/build.h"
#include "models/vision/families.h"

namespace trivet {
namespace {

using Builder = Graph (*)(const CompileOptions&);

struct Entry {
  std::string_view name;
  /// A text model is its config.json, less what equals the family's defaults.
  std::variant<Builder, const char*> definition;
};

template <auto Family, int Member>
Graph member(const CompileOptions& options) {
  return Family(options, Member);
}

constexpr auto entries = std::to_array<Entry>({
    {"mlp", models::mlp},
    {"vgg11", member<models::vgg, 11>},
    {"vgg13", member<models::vgg, 13>},
    {"vgg16", member<models::vgg, 16>},
    {"vgg19", member<models::vgg, 19>},
    {"resnet18", member<models::resnet, 18>},
    {"resnet34", member<models::resnet, 34>},
    {"resnet50", member<models::resnet, 50>},
    {"resnet101", member<models::resnet, 101>},
    {"resnet152", member<models::resnet, 152>},
    {"squeezenet1_0", member<models::squeezenet, 0>},
    {"squeezenet1_1", member<models::squeezenet, 1>},
    {"inception_v3", models::inception_v3},
    {"dqn", models::dqn},
    {"dcgan", models::dcgan},
    {"mobilenet", models::mobilenet},
    {"densenet121", member<models::densenet, 121>},
    {"densenet161", member<models::densenet, 161>},
    {"densenet169", member<models::densenet, 169>},
    {"densenet201", member<models::densenet, 201>},
    {"bert-base", R"({"model_type": "bert"})"},
    {"bert-large", R"({"model_type": "bert", "num_hidden_layers": 24, "hidden_size": 1024,
        "num_attention_heads": 16, "intermediate_size": 4096})"},
    {"distilbert", R"({"model_type": "distilbert"})"},
    {"roberta-base", R"({"model_type": "roberta", "max_position_embeddings": 514,
        "type_vocab_size": 1, "layer_norm_eps": 1e-5})"},
    {"roberta-large", R"({"model_type": "roberta", "max_position_embeddings": 514,
        "type_vocab_size": 1, "layer_norm_eps": 1e-5, "num_hidden_layers": 24, "hidden_size": 1024,
        "num_attention_heads": 16, "intermediate_size": 4096})"},
    {"xlm-roberta-base", R"({"model_type": "xlm-roberta", "vocab_size": 250002,
        "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5})"},
    {"xlm-roberta-large", R"({"model_type": "xlm-roberta", "vocab_size": 250002,
        "max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5,
        "num_hidden_layers": 24, "hidden_size": 1024, "num_attention_heads": 16,
        "intermediate_size": 4096})"},
    {"albert-base", R"({"model_type": "albert", "hidden_size": 768, "num_attention_heads": 12,
        "intermediate_size": 3072})"},
    {"albert-large", R"({"model_type": "albert", "num_hidden_layers": 24, "hidden_size": 1024,
        "num_attention_heads": 16, "intermediate_size": 4096})"},
    {"electra-small", R"({"model_type": "electra"})"},
    {"electra-base", R"({"model_type": "electra", "embedding_size": 768, "hidden_size": 768,
        "num_attention_heads": 12, "intermediate_size": 3072})"},
    {"electra-large", R"({"model_type": "electra", "embedding_size": 1024, "num_hidden_layers": 24,
        "hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096})"},
    {"mobilebert", R"({"model_type": "mobilebert"})"},
    {"bart-base", R"({"model_type": "bart", "d_model": 768,
        "encoder_layers": 6, "encoder_attention_heads": 12, "encoder_ffn_dim": 3072,
        "decoder_layers": 6, "decoder_attention_heads": 12, "decoder_ffn_dim": 3072})"},
    {"bart-large", R"({"model_type": "bart"})"},
});

Graph build(const Entry& entry, const CompileOptions& options) {
  if (const auto* config = std::get_if<const char*>(&entry.definition))
    return models::build_text_model({*config, "the zoo"}, options);
  return std::get<Builder>(entry.definition)(options);
}

}  // namespace

std::vector<std::string> zoo_names() {
  std::vector<std::string> names;
  for (const Entry& entry : entries) names.emplace_back(entry.name);
  return names;
}

Graph build_zoo_network(const std::string& name, const CompileOptions& options) {
  for (const Entry& entry : entries) {
    if (entry.name != name) continue;
    try {
      return build(entry, options);
    } catch (const ModelError& error) {
      // The network itself is sound, so the fault is in the sizes that it was given.
      fail<InputError>("zoo:{} cannot take these sizes: {}", name, error.what());
    }
  }
  fail<InputError>(R"(the zoo has no network {}: it has "{}")", quote(name),
                   fmt::join(zoo_names(), R"(", ")"));
}

}  // namespace trivet
