// The tokens that a GGUF file lists, and the roles that some of them have.
#pragma once

#include "io/gguf.h"

namespace trivet::gguf {

/// With the numbers that files have for them.
enum class TokenKind : uint8_t { Normal = 1, Unknown, Control, UserDefined, Unused, Byte };

struct Token {
  std::string_view text;
  TokenKind kind;
};

/// It points into its file.
class Vocabulary {
 public:
  /// A file must list `size` tokens, or none.
  Vocabulary(const GgufFile& file, int64_t size);

  const std::vector<Token>& tokens() const { return tokens_; }
  /// Unused tokens are not found.
  std::optional<int64_t> find(std::string_view text) const;
  /// The token that has a role, such as "bos" or "padding".
  std::optional<int64_t> id_of(std::string_view role) const;
  /// The tokens that end a text, in order.
  std::vector<int64_t> end_ids() const;

 private:
  struct Slot {
    uint32_t hash = 0;
    int32_t id = -1;
  };

  /// The slot that has this text, or else the free one where it belongs.
  size_t place_of(std::string_view text, uint32_t hash) const;

  const GgufFile& file_;
  int64_t size_;
  std::vector<Token> tokens_;
  /// A hash table without nodes. Finding a large vocabulary's merges takes millions of look-ups.
  std::vector<Slot> slots_;
};

}  // namespace trivet::gguf
