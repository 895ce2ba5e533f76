// A profile as text.
#include <algorithm>

#include "report/sources.h"
#include "runtime/signature.h"
#include "support/text.h"
#include "trivet/profile.hpp"

namespace trivet {
namespace {

/// As many of the words as fit in `width`, but at least one, and how many are left out.
std::string first_few(const std::vector<std::string>& words, size_t width) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) {
    if (i > 0 && text.size() + words[i].size() >= width) {
      return fmt::format("{} +{}", text, words.size() - i);
    }
    text += (i > 0 ? " " : "") + words[i];
  }
  return text;
}

std::string sources_text(const std::vector<std::string>& sources) {
  const std::string operators = first_few(report::operators_of(sources), 36);
  const std::string places = first_few(report::places_of(sources), 56);
  return operators + (operators.empty() || places.empty() ? "" : ": ") + places;
}

}  // namespace

std::string to_text(const Profile& profile) {
  const bool brief = profile.time < 1e-3;
  const std::string_view unit = brief ? "us" : "ms";
  const double scale = brief ? 1e6 : 1e3;
  size_t width = std::string_view("kernel").size();
  for (const ProfileRow& row : profile.kernels) width = std::max(width, row.kernel.size());

  std::string text =
      fmt::format("{:{}}  {:>6}  {:>9}  {:>6}  {:>7}  {:>6}  {:>12}  source nodes\n", "kernel",
                  width, "calls", unit, "share", "GFLOP/s", "GB/s", "of limit");
  const auto add_row = [&](std::string_view name, const ProfileRow& row) {
    text +=
        fmt::format("{:{}}  {:>6}  {:>9.3f}  {:>5.1f}%  {:>7.1f}  {:>6.1f}  {:>4.0f}% {:<6}  {}",
                    runtime::printable(name), width, row.calls, row.time * scale, row.share * 100,
                    row.gflops, row.gbps, row.limit_share * 100,
                    row.memory_bound ? "memory" : "FMA", sources_text(row.sources));
    text.replace(text.find_last_not_of(' ') + 1, std::string::npos, "\n");
  };
  for (const ProfileRow& row : profile.kernels) add_row(row.kernel, row);
  add_row("all", profile.total);

  const MachineLimits& limits = profile.limits;
  return text + fmt::format(
                    "\nA run takes {:.3f} {}. Times are medians of {} runs.\n"
                    "Limits on {} thread{}: FMA {:.1f} GFLOP/s (a bare tile {:.1f}), memory "
                    "{:.1f} GB/s. Caches are faster.",
                    profile.time * scale, unit, profile.runs, limits.threads,
                    limits.threads == 1 ? "" : "s", limits.gflops, limits.tile_gflops, limits.gbps);
}

}  // namespace trivet
