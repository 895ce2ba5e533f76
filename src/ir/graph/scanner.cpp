#include "ir/graph/scanner.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace trivet {
namespace {

constexpr int max_nesting = 64;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

}  // namespace

char Scanner::peek() {
  for (; at_ < text_.size(); ++at_) {
    if (text_[at_] == '#')
      at_ = std::min(text_.find('\n', at_), text_.size() - 1);
    else if (std::isspace(static_cast<unsigned char>(text_[at_])) == 0)
      return text_[at_];
  }
  return 0;
}

bool Scanner::accept(char c) {
  if (peek() != c) return false;
  last_ = at_++;
  return true;
}

void Scanner::expect(char c) {
  if (accept(c)) return;
  last_ = at_;
  fail("expected '{}'", c);
}

bool Scanner::accept_keyword(std::string_view keyword) {
  if (!in_word(peek())) return false;
  const size_t start = at_;
  const size_t last = last_;
  if (word() == keyword && peek() != '=') return true;
  at_ = start;
  last_ = last;
  return false;
}

std::string Scanner::word() {
  peek();
  last_ = at_;
  while (at_ < text_.size() && in_word(text_[at_])) ++at_;
  require(at_ > last_, "expected a name");
  return std::string(text_.substr(last_, at_ - last_));
}

std::string Scanner::string() {
  expect('"');
  std::string value;
  for (; at_ < text_.size() && text_[at_] != '"'; ++at_) {
    if (text_.substr(at_).starts_with("\\x") && at_ + 4 <= text_.size()) {
      unsigned char byte = 0;
      const char* digits = text_.data() + at_ + 2;
      require(std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2, "a bad \\x escape");
      value += static_cast<char>(byte);
      at_ += 3;
    } else {
      if (text_[at_] == '\\' && at_ + 1 < text_.size()) ++at_;
      value += text_[at_];
    }
  }
  expect('"');
  return value;
}

Scalar Scanner::scalar(DType type) {
  peek();
  last_ = at_;
  const auto read = [&](auto value) {
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    require(error == std::errc(), "expected a number of type {}", type);
    at_ = end - text_.data();
    return value;
  };
  if (is_float(type)) return make_scalar(type, read(0.0));
  return make_integer(
      type, type == DType::U64 ? static_cast<int64_t>(read(uint64_t{})) : read(int64_t{}));
}

Dim Scanner::dim() {
  require(++depth_ <= max_nesting, "a size is nested more than {} deep", max_nesting);
  Dim sum = accept('-') ? -term() : term();
  while (peek() == '+' || peek() == '-') {
    const int sign = text_[at_++] == '+' ? 1 : -1;
    sum = sum + sign * term();
  }
  --depth_;
  return sum;
}

Dim Scanner::term() {
  Dim result = factor();
  while (peek() == '*' || peek() == '/' || peek() == '%') {
    const char op = text_[at_++];
    const Dim right = factor();
    require(op == '*' || !proves_le(right, 0), "a size cannot be divided by {}", right);
    result = op == '*' ? result * right : (op == '/' ? result / right : result % right);
  }
  return result;
}

Dim Scanner::factor() {
  if (is_digit(peek()) || peek() == '-') return scalar(DType::I64).integer;
  if (peek() == '"') return dim_named(string());
  const std::string name = peek() == '(' ? "" : word();
  if (!name.empty() && name != "min" && name != "max") return dim_named(name);
  expect('(');
  Dim result = dim();
  if (!name.empty()) {
    expect(',');
    result = name == "min" ? min(result, dim()) : max(result, dim());
  }
  expect(')');
  return result;
}

Dim Scanner::dim_named(const std::string& name) const {
  const auto found = fixed_.find(name);
  return found != fixed_.end() ? Dim(found->second) : Dim::symbol(name);
}

Dims Scanner::dims() {
  expect('[');
  Dims values;
  while (!accept(']')) {
    if (!values.empty()) expect(',');
    values.push_back(dim());
  }
  return values;
}

TensorType Scanner::type() {
  const DType dtype = parse_dtype(word());
  return {dtype, dims()};
}

int64_t Scanner::line() const { return 1 + std::ranges::count(text_.substr(0, last_), '\n'); }

}  // namespace trivet
