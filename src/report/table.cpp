// A profile as text.
#include <algorithm>

#include "report/sources.h"
#include "runtime/exec/signature.h"
#include "runtime/measure/profiler.h"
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

/// The heaviest kernels, one row for the others, and one for all.
std::vector<ProfileRow> shown_rows(const Profile& profile) {
  constexpr size_t most = 40;
  std::vector<ProfileRow> rows = profile.kernels;
  if (rows.size() > most + 1) {
    const std::span light = std::span(profile.kernels).subspan(most);
    rows[most] = runtime::sum_of(light, fmt::format("{} more", light.size()));
    runtime::add_rates(rows[most], profile);
    rows.resize(most + 1);
  }
  rows.push_back(profile.total);
  return rows;
}

std::string of_limit(const ProfileRow& row) {
  return fmt::format("{:>4.0f}% {:<6}  ", row.limit_share * 100, report::limit_of(row));
}

std::string limits_text(const Profile& profile) {
  const MachineLimits& limits = profile.limits;
  const std::string of_integers =
      profile.total.integer_flops > 0 ? fmt::format("int8 {:.1f}, ", limits.integer_gflops) : "";
  return fmt::format(
      "Limits on {} thread{}: FMA {:.1f} GFLOP/s (a bare microkernel {:.1f}), {}memory {:.1f} "
      "GB/s.",
      limits.threads, limits.threads == 1 ? "" : "s", limits.gflops, limits.tile_gflops,
      of_integers, limits.gbps);
}

}  // namespace

std::string to_text(const Profile& profile) {
  const auto [unit, scale] = profile.time < 1e-3 ? std::pair("us", 1e6) : std::pair("ms", 1e3);
  const std::vector<ProfileRow> rows = shown_rows(profile);
  size_t width = std::string_view("kernel").size();
  for (const ProfileRow& row : rows) width = std::max(width, row.kernel.size());

  const bool has_limits = profile.card.empty();
  std::string text =
      fmt::format("{:{}}  {:>6}  {:>9}  {:>6}  {:>7}  {:>6}  {}source nodes\n", "kernel", width,
                  "calls", unit, "share", "GFLOP/s", "GB/s", has_limits ? "    of limit  " : "");
  for (const ProfileRow& row : rows) {
    const std::string line = fmt::format(
        "{:{}}  {:>6}  {:>9.3f}  {:>5.1f}%  {:>7.1f}  {:>6.1f}  {}{}",
        runtime::printable(row.kernel), width, row.calls, row.time * scale, row.share * 100,
        row.gflops, row.gbps, has_limits ? of_limit(row) : "", sources_text(row.sources));
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  text += fmt::format("\nA run takes {:.3f} {}. Times are medians of {} runs.\n",
                      profile.time * scale, unit, profile.runs);
  if (has_limits) return text + limits_text(profile) + " Caches are faster.";
  return text +
         fmt::format("Timed on the {}, with a pause after each kernel: other runs are faster.",
                     profile.card);
}

}  // namespace trivet
