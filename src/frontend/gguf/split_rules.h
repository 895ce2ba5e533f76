// How a byte-level tokenizer cuts a text into words. A GGUF file has only the name of its rule.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trivet::gguf {

struct SplitRule {
  /// Each one cuts up what the one before it left. They are in Oniguruma's syntax.
  std::vector<std::string> patterns;
  bool takes_whole_words = false;  ///< A word that is a token is not built up by merges.
  // These two count where the file does not say.
  bool adds_bos = false;
  bool composes = false;  ///< To Unicode's form NFC.
};

/// For a value of tokenizer.ggml.pre. Null if it is unknown.
const SplitRule* find_split_rule(std::string_view name);

}  // namespace trivet::gguf
