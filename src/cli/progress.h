// Saying what takes the time.
#pragma once

#include <cstdio>

#include "platform/process.h"
#include "support/error.h"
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

/// Draws a bar in place of that word, and the word again after the last sample.
inline void show_calibration(int64_t done, int64_t total) {
  if (!stderr_is_terminal()) return;
  constexpr int width = 30;
  const std::string bar(done * width / total, '#');
  std::fputs(fmt::format("\rcalibrating [{:{}}] {}/{}", bar, width, done, total).c_str(), stderr);
  if (done == total) std::fputs("\r\x1b[Kcompiling...", stderr);
}

}  // namespace trivet::cli
