#pragma once

#include "format/program.h"

namespace trivet {

/// A listing, for `--emit program`.
std::string to_text(const Program& program);

}  // namespace trivet
