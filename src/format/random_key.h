// The contract between random operators and the runtime. A graph is pure, so what makes one
// run's numbers differ from another's is an input, which the runtime gives and callers never see.
#pragma once

#include <cstdint>
#include <string_view>

namespace trivet {

/// The name of that input, which is the program's last. It is a RandomKey, as uint64[2].
inline constexpr std::string_view random_key_name = "<random key>";

struct RandomKey {
  uint64_t seed;  ///< The user's, or else fresh in each run.
  uint64_t run;   ///< How many came before it.
};

}  // namespace trivet
