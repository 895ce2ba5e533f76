// Throwing errors with formatted messages.
#pragma once

#include <source_location>
#include <utility>

#include "support/text.h"
#include "trivet/error.hpp"

namespace trivet {

template <class Kind = ModelError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Kind(fmt::format(message, std::forward<Args>(args)...));
}

/// Reports a mistake of the user's, unless `holds`.
template <class Kind = ModelError, class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail<Kind>(message, std::forward<Args>(args)...);
}

/// Reports a mistake of ours.
[[noreturn]] void bug(std::string_view what,
                      std::source_location where = std::source_location::current());

inline void invariant(bool holds, std::string_view what,
                      std::source_location where = std::source_location::current()) {
  if (!holds) bug(what, where);
}

}  // namespace trivet
