#include "support/join.h"

#include <utility>

namespace trivet {

std::string join_texts(std::span<const std::string> texts, std::string_view separator) {
  std::string all;
  std::string_view before;
  for (const std::string& text : texts) all.append(std::exchange(before, separator)).append(text);
  return all;
}

std::string join_sizes(std::span<const int64_t> sizes) {
  std::string all;
  for (const int64_t size : sizes) all.append(all.empty() ? "" : ",").append(std::to_string(size));
  return all;
}

}  // namespace trivet
