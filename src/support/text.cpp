#include "support/text.h"

#include <algorithm>
#include <bit>
#include <cctype>

namespace trivet {
namespace {

/// The length of the multi-byte UTF-8 character at the start of `text`, or 0.
size_t multibyte_length(std::string_view text) {
  const auto length = static_cast<size_t>(std::countl_one(static_cast<unsigned char>(text[0])));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  const auto continues = [](char c) { return (static_cast<unsigned char>(c) & 0xc0) == 0x80; };
  return std::ranges::all_of(text.substr(1, length - 1), continues) ? length : 0;
}

}  // namespace

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const size_t length = multibyte_length(text);
    if (length > 0) {
      quoted += text.substr(0, length);
    } else if (byte < 0x20 || byte >= 0x7f) {
      quoted += fmt::format("\\x{:02x}", byte);
    } else {
      if (byte == '"' || byte == '\\') quoted += '\\';
      quoted += text[0];
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + '"';
}

bool has_ending(std::string_view name, std::string_view ending) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return name.size() >= ending.size() &&
         std::ranges::equal(name.substr(name.size() - ending.size()), ending, {}, lower, lower);
}

std::string list_names(const std::vector<std::string>& names) {
  constexpr size_t most = 12;
  std::string list = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), most); ++i) {
    list += (i == 0 ? "" : ", ") + quote(names[i]);
  }
  return names.size() > most ? fmt::format("{} and {} more", list, names.size() - most) : list;
}

}  // namespace trivet
