#include "frontend/gguf/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "frontend/gguf/merges.h"
#include "frontend/gguf/split_rules.h"
#include "support/error.h"

namespace trivet::gguf {
namespace {

using Document = nlohmann::ordered_json;

constexpr const char* space_mark = "▁";

/// An object of tokenizer.json that says which of its kinds it is.
Document step(const char* type, const Document& settings = Document::object()) {
  Document all{{"type", type}};
  all.update(settings);
  return all;
}

Document replace(const char* old, const char* with) {
  return step("Replace", {{"pattern", {{"String", old}}}, {"content", with}});
}

class Writer {
 public:
  Writer(const GgufFile& file, const Vocabulary& vocabulary)
      : file_(file), vocabulary_(vocabulary), model_(setting("model").text_or("none")) {}

  /// Empty if the tokenizer can be written.
  std::string refusal() const {
    if (vocabulary_.tokens().empty()) return "the GGUF file lists no tokens";
    const auto unsupported = [](const GgufValue& value, std::string_view missing) {
      return fmt::format("the GGUF file's {} is {}, which is not supported", value.key(),
                         quote(value.text_or(missing)));
    };
    if (!is_sentencepiece() && model_ != "gpt2") return unsupported(setting("model"), "none");
    if (!is_sentencepiece() && rule() == nullptr) return unsupported(setting("pre"), "default");
    if (is_sentencepiece() && !has_scores())
      return "the GGUF file's tokens have no scores, since it was made without tokenizer.model";
    std::vector keys{"remove_extra_whitespaces", "precompiled_charsmap", "normalizer.lowercase",
                     "normalizer.strip_accents"};
    if (!is_sentencepiece()) keys.push_back("add_space_prefix");
    for (const char* key : keys) {
      if (setting(key).is_set())
        return fmt::format("the GGUF file sets {}, which is not supported", setting(key).key());
    }
    return {};
  }

  Document tokenizer() const {
    Document all = is_sentencepiece() ? sentencepiece() : byte_level();
    all["version"] = "1.0";
    all["added_tokens"] = added_tokens();
    all["post_processor"] = post_processor();
    all["model"]["vocab"] = ids();
    return all;
  }

  /// What a chat template may ask for.
  Document config() const {
    Document all = Document::object();
    for (const auto& [name, role] : {std::pair("bos_token", "bos"),
                                     {"eos_token", "eos"},
                                     {"unk_token", "unknown"},
                                     {"pad_token", "padding"}}) {
      if (const auto id = vocabulary_.id_of(role)) all[name] = text_of(*id);
    }
    return all;
  }

 private:
  GgufValue setting(const std::string& key) const { return file_["tokenizer.ggml." + key]; }
  std::string_view text_of(int64_t id) const { return vocabulary_.tokens()[id].text; }
  bool is_sentencepiece() const { return model_ == "llama"; }
  const SplitRule* rule() const { return find_split_rule(setting("pre").text_or("default")); }
  std::vector<double> scores() const {
    return setting("scores").numbers(vocabulary_.tokens().size());
  }

  /// A converter that finds none gives all tokens the same.
  bool has_scores() const {
    if (setting("scores").is_null()) return false;
    const auto [least, most] = std::ranges::minmax(scores());
    return least != most;
  }

  Document normalizer(bool usually_composes, Document steps = Document::array()) const {
    if (setting("normalizer.nfc").flag_or(usually_composes))
      steps.insert(steps.begin(), step("NFC"));
    return step("Sequence", {{"normalizers", std::move(steps)}});
  }

  auto listed_merges() const {
    auto merges = setting("merges").texts();
    for (const std::string_view merge : merges) {
      const size_t space = merge.find(' ');
      const std::string first(merge.substr(0, space));
      const std::string second(space == std::string_view::npos ? "" : merge.substr(space + 1));
      require(!second.empty() && vocabulary_.find(first) && vocabulary_.find(second) &&
                  vocabulary_.find(first + second),
              "{} has {}, which does not join two tokens into a third",
              quote(setting("merges").key()), quote(merge));
    }
    return merges;
  }

  Document byte_level() const {
    const Document bytes = step(
        "ByteLevel", {{"add_prefix_space", false}, {"trim_offsets", true}, {"use_regex", false}});
    Document cuts;
    for (const std::string& pattern : rule()->patterns) {
      cuts.push_back(
          step("Split",
               {{"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}, {"invert", false}}));
    }
    cuts.push_back(bytes);
    Document all{{"normalizer", normalizer(rule()->composes)},
                 {"pre_tokenizer", step("Sequence", {{"pretokenizers", cuts}})},
                 {"decoder", bytes},
                 {"model", step("BPE", {{"ignore_merges", rule()->takes_whole_words}})}};
    all["model"]["merges"] = listed_merges();
    return all;
  }

  Document sentencepiece() const {
    const GgufValue scheme = setting("metaspace.prepend_scheme");
    const bool adds_space =
        setting("add_space_prefix").flag_or(true) && scheme.text_or("") != "never";
    Document all{{"model", step("BPE", {{"byte_fallback", true}, {"fuse_unk", true}})}};
    Document marking = Document::array({replace(" ", space_mark)});
    Document decoding{replace(space_mark, " "), step("ByteFallback"), step("Fuse")};
    if (adds_space) {
      decoding.push_back(step("Strip", {{"content", " "}, {"start", 1}, {"stop", 0}}));
      if (scheme.is_null()) {  // Then the text after each special token gets a space too.
        marking.push_back(step("Prepend", {{"prepend", space_mark}}));
      } else {
        all["pre_tokenizer"] = step(
            "Metaspace",
            {{"replacement", space_mark}, {"prepend_scheme", scheme.text()}, {"split", false}});
      }
    }
    all["normalizer"] = normalizer(false, marking);
    all["decoder"] = step("Sequence", {{"decoders", decoding}});
    if (const auto id = vocabulary_.id_of("unknown")) all["model"]["unk_token"] = text_of(*id);
    all["model"]["merges"] = merges_from_scores(vocabulary_, scores());
    return all;
  }

  Document ids() const {
    Document::object_t all;
    all.reserve(vocabulary_.tokens().size());
    for (int64_t id = 0; const Token& token : vocabulary_.tokens()) {
      // The texts differ, so this need not search for each as `emplace` would.
      if (token.kind != TokenKind::Unused) all.emplace_back(token.text, id);
      ++id;
    }
    return all;
  }

  /// In this family, the marks of a chat take the white space after them. No file records that.
  bool takes_space_after(std::string_view text) const {
    return is_sentencepiece() && file_["general.architecture"].text() == "phi3" &&
           text != "<unk>" && text != "<s>" && text != "<|endoftext|>";
  }

  /// Those that are picked out of a text before the rest is cut up.
  Document added_tokens() const {
    Document all = Document::array();
    for (int64_t id = 0; id < std::ssize(vocabulary_.tokens()); ++id) {
      const auto [text, kind] = vocabulary_.tokens()[id];
      const bool is_special = kind == TokenKind::Control || kind == TokenKind::Unknown;
      if (!is_special && kind != TokenKind::UserDefined) continue;
      all.push_back({{"id", id},
                     {"content", text},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", takes_space_after(text)},
                     {"normalized", false},
                     {"special", is_special}});
    }
    return all;
  }

  /// Puts the tokens that begin and end a text around it, where the file asks for them.
  Document post_processor() const {
    Document parts = Document::array();
    Document marks = Document::object();
    const auto add_mark = [&](const std::string& role, bool usually) {
      if (!setting("add_" + role + "_token").flag_or(usually)) return;
      const std::optional<int64_t> id = vocabulary_.id_of(role);
      if (!id) setting(role + "_token_id").refuse("a token, since each text gets it");
      const std::string text(text_of(*id));
      parts.push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
      marks[text] = {{"id", text}, {"ids", {*id}}, {"tokens", {text}}};
    };
    const auto add_text = [&](const char* name) {
      add_mark("bos", is_sentencepiece() || rule()->adds_bos);
      parts.push_back({{"Sequence", {{"id", name}, {"type_id", 0}}}});
      add_mark("eos", false);
      return parts;
    };
    const Document single = add_text("A");
    const Document pair = add_text("B");
    return step("TemplateProcessing",
                {{"single", single}, {"pair", pair}, {"special_tokens", marks}});
  }

  const GgufFile& file_;
  const Vocabulary& vocabulary_;
  std::string_view model_;
};

}  // namespace

std::map<std::string, std::string> tokenizer_files(const GgufFile& file,
                                                   const Vocabulary& vocabulary) try {
  const Writer writer(file, vocabulary);
  if (const std::string why = writer.refusal(); !why.empty()) return {{"tokenizer.refusal", why}};
  std::map<std::string, std::string> files;
  files["tokenizer.json"] = writer.tokenizer().dump();
  files["tokenizer_config.json"] = writer.config().dump();
  if (const GgufValue chat = file["tokenizer.chat_template"]; chat.is_set())
    files["chat_template.jinja"] = chat.text();
  return files;
} catch (const Document::type_error&) {  // That is all that `dump` objects to.
  fail("its tokenizer has a string that is not UTF-8");
}

}  // namespace trivet::gguf
