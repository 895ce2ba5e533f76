#include "models/gguf/metadata.h"

#include <algorithm>
#include <cmath>

#include "format/generation.h"
#include "frontend/gguf/tokenizer.h"
#include "support/error.h"

namespace trivet::models {
namespace {

namespace key = generation::key;

GgufValue sampling(const GgufFile& file, const std::string& name) {
  return file["general.sampling." + name];
}

void refuse_other_methods(const GgufFile& file) {
  const auto refuse_if = [](bool is_set, const GgufValue& value) {
    require(!is_set,
            "it sets {}, which is not supported: remove it, or compile only the logits with the "
            "option entry=main",
            quote(value.key()));
  };
  for (const GgufValue& value :
       {sampling(file, "mirostat"), sampling(file, "xtc_probability"), sampling(file, "sequence"),
        file["tokenizer.ggml.suppress_tokens"]})
    refuse_if(value.is_set(), value);
  // The penalty here is for all of the text, which is what -1 asks for.
  const GgufValue reach = sampling(file, "penalty_last_n");
  refuse_if(sampling(file, "penalty_repeat").number_or(1) != 1 && reach.number_or(-1) != -1, reach);
}

void check_ranges(const GgufFile& file) {
  const auto expect = [&](const char* name, double above, double most, const char* range) {
    const double x = sampling(file, name).number_or(1);
    if (x <= above || x > most) sampling(file, name).refuse(range);
  };
  expect("top_p", 0, 1, "over 0 and at most 1");
  expect("min_p", -HUGE_VAL, 1, "at most 1");
  expect("penalty_repeat", 0, HUGE_VAL, "over 0");
}

/// The converter copies these from generation_config.json, but not its do_sample. So a file that
/// has any of the four is taken to sample, and the others default as they do there.
Metadata sampling_defaults(const GgufFile& file) {
  refuse_other_methods(file);
  check_ranges(file);
  const bool samples =
      std::ranges::any_of(std::array{"temp", "top_k", "top_p", "min_p"},
                          [&](auto name) { return !sampling(file, name).is_null(); });
  // The file has float32, whose shortest digits are those that its author wrote.
  const auto number = [&](const char* name, double usual) {
    return fmt::to_string(static_cast<float>(std::max(sampling(file, name).number_or(usual), 0.0)));
  };
  return {{key::temperature, number("temp", samples ? 1 : 0)},
          {key::top_k, number("top_k", samples ? usual_top_k : 0)},
          {key::top_p, number("top_p", 1)},
          {key::min_p, number("min_p", 0)},
          {key::repetition_penalty, number("penalty_repeat", 1)}};
}

}  // namespace

Metadata gguf_metadata(const GgufFile& file, const Decoder& decoder) {
  const gguf::Vocabulary vocabulary(file, decoder.vocabulary);
  Metadata metadata = context_metadata(decoder);
  metadata.merge(sampling_defaults(file));
  metadata.merge(gguf::tokenizer_files(file, vocabulary));
  metadata[key::eos_ids] = fmt::to_string(fmt::join(vocabulary.end_ids(), " "));
  return metadata;
}

}  // namespace trivet::models
