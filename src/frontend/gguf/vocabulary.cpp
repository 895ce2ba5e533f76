#include "frontend/gguf/vocabulary.h"

#include <algorithm>
#include <set>

#include "support/error.h"

namespace trivet::gguf {
namespace {

/// A file names one token for each role, but a chat model often has several that end its turn.
/// llama.cpp knows these by their text, and so the makers of files rely on that.
constexpr auto end_marks = std::to_array<std::string_view>({
    "<|endoftext|>",
    "<|end_of_text|>",
    "<eos>",
    "[EOS]",
    "<｜end▁of▁sentence｜>",  // Of a text.
    "<|im_end|>",
    "<|end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<end_of_turn>",
    "<end_of_utterance>",
    "<EOT>",
    "_<EOT>",
    "[EOT]",  // Of a turn.
    "<|fim_pad|>",
    "<fim-pad>",
    "<fim_pad>",
    "<PAD>",
    "[PAD]",
    "<|fim_repo|>",
    "<fim-repo>",
    "<|repo_name|>",
    "<reponame>",
    "<REPO>",
    "<|file_sep|>",  // Of code that fills a gap.
});

TokenKind kind_of(std::string_view text, double number) {
  if (text.empty()) return TokenKind::Unused;
  require(number >= 1 && number <= static_cast<int>(TokenKind::Byte),
          "the token {} has the unknown type {}", quote(text), number);
  return static_cast<TokenKind>(static_cast<int>(number));
}

}  // namespace

Vocabulary::Vocabulary(const GgufFile& file, int64_t size) : file_(file), size_(size) {
  const GgufValue listed = file["tokenizer.ggml.tokens"];
  if (listed.is_null()) return;
  const std::vector<std::string_view> texts = listed.texts();
  require(std::ssize(texts) == size, "it lists {} tokens, but has embeddings for {}", texts.size(),
          size);
  const GgufValue types = file["tokenizer.ggml.token_type"];
  const std::vector<double> kinds = types.is_null() ? std::vector(size, 1.0) : types.numbers(size);
  ids_.reserve(size);
  for (int64_t id = 0; id < size; ++id) {
    tokens_.push_back({texts[id], kind_of(texts[id], kinds[id])});
    if (tokens_.back().kind != TokenKind::Unused && !ids_.emplace(texts[id], id).second)
      fail("it lists the token {} twice", quote(texts[id]));
  }
  for (const std::string_view mark : end_marks) {  // Early converters left them as plain text.
    if (const auto id = find(mark)) tokens_[*id].kind = TokenKind::Control;
  }
}

std::optional<int64_t> Vocabulary::find(std::string_view text) const {
  const auto found = ids_.find(text);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<int64_t> Vocabulary::id_of(std::string_view role) const {
  const GgufValue given = file_[fmt::format("tokenizer.ggml.{}_token_id", role)];
  if (!given.is_null()) {
    // Converters write -1, or an id past the end, for a token that the model lacks.
    const int64_t id = given.integer(INT32_MIN, UINT32_MAX);
    if (id >= 0 && id < size_) return id;
  }
  if (file_["tokenizer.ggml.model"].text_or("") != "llama") return std::nullopt;
  // SentencePiece has its own names for three.
  if (role == "unknown") return find("<unk>");
  if (role == "bos") return find("<s>");
  return role == "eos" ? find("</s>") : std::nullopt;
}

std::vector<int64_t> Vocabulary::end_ids() const {
  std::set<int64_t> ends;
  for (const char* role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto id = id_of(role)) ends.insert(*id);
  }
  for (const std::string_view mark : end_marks) {
    if (const auto id = find(mark)) ends.insert(*id);
  }
  // To Qwen and Gemma, this one is only a tag of HTML.
  if (const auto id = find("</s>"); id && tokens_[*id].kind == TokenKind::Control) ends.insert(*id);
  return {ends.begin(), ends.end()};
}

}  // namespace trivet::gguf
