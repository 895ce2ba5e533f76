#include "frontend/gguf/vocabulary.h"

#include <bit>
#include <set>

#include "support/error.h"

namespace trivet::gguf {
namespace {

/// Four times the largest vocabulary in use. Each token takes many more bytes here than in the
/// file.
constexpr int64_t max_tokens = 1 << 20;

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
  if (number < 1 || number > static_cast<int>(TokenKind::Byte))
    fail("the token {} has the unknown type {}", quote(text), number);
  return static_cast<TokenKind>(static_cast<int>(number));
}

uint32_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

Vocabulary::Vocabulary(const GgufFile& file, int64_t size) : file_(file), size_(size), slots_(1) {
  const GgufValue listed = file["tokenizer.ggml.tokens"];
  if (listed.is_null()) return;
  require(size <= max_tokens, "it has {} tokens, where {} is the most", size, max_tokens);
  const std::vector<std::string_view> texts = listed.texts();
  require(std::ssize(texts) == size, "it lists {} tokens, but has embeddings for {}", texts.size(),
          size);
  const GgufValue types = file["tokenizer.ggml.token_type"];
  const std::vector<double> kinds = types.is_null() ? std::vector(size, 1.0) : types.numbers(size);
  slots_.resize(std::bit_ceil(2 * texts.size()));
  for (const std::string_view text : texts) {
    const auto id = static_cast<int32_t>(tokens_.size());
    if (tokens_.emplace_back(Token{text, kind_of(text, kinds[id])}).kind == TokenKind::Unused)
      continue;
    const uint32_t hash = hash_of(text);
    Slot& slot = slots_[place_of(text, hash)];
    if (slot.id >= 0) fail("it lists the token {} twice", quote(text));
    slot = {hash, id};
  }
  for (const std::string_view mark : end_marks) {  // Early converters left them as plain text.
    if (const auto id = find(mark)) tokens_[*id].kind = TokenKind::Control;
  }
}

size_t Vocabulary::place_of(std::string_view text, uint32_t hash) const {
  for (size_t place = hash;; ++place) {
    place &= slots_.size() - 1;
    const Slot& slot = slots_[place];
    if (slot.id < 0 || (slot.hash == hash && tokens_[slot.id].text == text)) return place;
  }
}

std::optional<int64_t> Vocabulary::find(std::string_view text) const {
  const int64_t id = slots_[place_of(text, hash_of(text))].id;
  return id < 0 ? std::nullopt : std::optional(id);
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
