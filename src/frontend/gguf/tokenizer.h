// A GGUF file's tokenizer, as the files that a Hugging Face checkpoint would have.
#pragma once

#include "frontend/gguf/vocabulary.h"

namespace trivet::gguf {

/// tokenizer.json, tokenizer_config.json and chat_template.jinja, by their names. For a tokenizer
/// that they could only approach, there is instead "tokenizer.refusal", which says why.
std::map<std::string, std::string> tokenizer_files(const GgufFile& file,
                                                   const Vocabulary& vocabulary);

}  // namespace trivet::gguf
