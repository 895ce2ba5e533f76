// How a family of text models is described. One description serves the zoo, with made-up weights,
// and a Hugging Face checkpoint. Parameters, inputs and outputs have the names of `transformers`.
#pragma once

#include <map>
#include <string_view>

#include "models/encoders/blocks.h"
#include "models/encoders/ports.h"

namespace trivet::models {

using Outputs = std::vector<NamedValue>;

/// A model that is being built.
struct TextModel {
  const Json& config;
  Module head;  ///< The outermost module.
  Module body;
  Ports ports;
  Tokens source;
  std::optional<Tokens> target;
  int64_t labels;           ///< How many scores a classifier gives.
  std::string word_scores;  ///< The family's.

  int64_t count(const std::string& key) const { return config[key].count(); }
  /// An id that the config gives to a special token.
  int64_t token(const std::string& key) const {
    return config[key].integer(0, count("vocab_size") - 1);
  }
};

enum class Head : uint8_t {
  None,
  Encoder,
  MaskedLM,
  PreTraining,
  NextSentencePrediction,
  SequenceClassification,
  MultipleChoice,
  TokenClassification,
  QuestionAnswering,
  ConditionalGeneration,
  SentenceEmbedding,
};

/// What a family has besides `input_ids` and its mask.
enum class Extra : uint8_t {
  Nothing,
  TokenTypes,
  IdleTokenTypes,  ///< It has their table, but its tokenizers do not give them.
  Decoder,
};

struct Family {
  std::string_view model_type;  ///< In config.json.
  std::string_view class_name;  ///< What its `architectures` start with.
  std::string_view prefix;      ///< Of the body's parameters, in a model with a head.
  std::string defaults;         ///< For what config.json leaves out.
  int64_t labels = 2;           ///< Of a classifier whose config does not count them.
  /// Other keys that `transformers` takes in place of the family's own, and prefers to them.
  std::map<std::string, std::string> aliases;
  Extra extra;
  std::string word_table = "embeddings.word_embeddings";
  std::string word_scores;  ///< The head's layer that may share its weights with that table.
  /// Gives the last states, in the form that the layers have them.
  Value (*encode)(const TextModel&);
  /// Each is given the encoder's states.
  std::map<Head, Outputs (*)(const TextModel&, Value)> heads;
  /// Which states the heads that classify sentences read.
  Reads (*classifier_reads)(const Json& config, Head) = [](const Json&, Head) {
    return Reads::First;
  };
  /// How many of the `max_position_embeddings` serve no token.
  int64_t (*first_position)(const Json& config) = [](const Json&) { return int64_t{0}; };
};

Family albert_family();
Family bart_family();
Family bert_family();
Family distilbert_family();
Family electra_family();
Family mobilebert_family();
Family modernbert_family();
Family mpnet_family();
Family roberta_family();
Family xlm_roberta_family();

}  // namespace trivet::models
