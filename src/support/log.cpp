#include "support/log.h"

#include <fmt/core.h>

#include <cstdlib>

namespace trivet {

bool debugging(Debug level) {
  static const long dial = [] {
    const char* value = std::getenv("TRIVET_DEBUG");
    return value != nullptr ? std::strtol(value, nullptr, 10) : 0;
  }();
  return dial >= static_cast<long>(level);
}

void debug_print(std::string_view text) { fmt::print(stderr, "{}\n", text); }

}  // namespace trivet
