// Lists in the runtime's messages. `fmt::join` would add a formatter to it for each type of item.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace trivet {

std::string join_texts(std::span<const std::string> texts, std::string_view separator);

/// Such as `2,3`.
std::string join_sizes(std::span<const int64_t> sizes);

}  // namespace trivet
