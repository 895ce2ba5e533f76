// The tokens of the text IR, and its dims and types.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "ir/graph/primitive.h"

namespace trivet {

/// Skips white space and `#` comments before every token. What is malformed is a ModelError.
class Scanner {
 public:
  Scanner(std::string_view text, const std::map<std::string, int64_t>& fixed)
      : text_(text), fixed_(fixed) {}

  /// The next character, or 0 at the end.
  char peek();
  bool accept(char c);
  void expect(char c);
  /// Takes the word, if it comes next and is not being assigned to.
  bool accept_keyword(std::string_view keyword);

  std::string word();
  std::string string();
  Scalar scalar(DType type);
  Dim dim();
  /// "[a,b]"
  Dims dims();
  TensorType type();

  /// The line of the last token.
  int64_t line() const;

 private:
  Dim term();
  Dim factor();
  Dim dim_named(const std::string& name) const;

  std::string_view text_;
  const std::map<std::string, int64_t>& fixed_;
  size_t at_ = 0;
  size_t last_ = 0;
  int depth_ = 0;
};

}  // namespace trivet
