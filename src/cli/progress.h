// Saying what takes the time.
#pragma once

#include <cstdio>

#include "platform/process.h"
#include "support/log.h"

namespace trivet::cli {

/// Shows a word on standard error for as long as it lives, if that is a terminal.
class Progress {
 public:
  explicit Progress(const char* activity) {
    if (visible_) std::fprintf(stderr, "%s...", activity);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (visible_) std::fputs("\r\x1b[K", stderr);
  }

 private:
  bool visible_ = stderr_is_terminal() && !debugging(Debug::Passes);
};

}  // namespace trivet::cli
