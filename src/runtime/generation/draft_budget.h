// How many drafted tokens a run should take. What more rows cost depends on the processor, the
// precision and the batch, so it is learnt from the times of the runs themselves.
#pragma once

#include "runtime/generation/prompt_lookup.h"

namespace trivet::runtime {

class DraftBudget {
 public:
  /// A larger batch is bound by arithmetic, and a draft could then only lose.
  static constexpr size_t largest_batch = 16;

  /// Shortens the drafts, of which each text of a run has one, to what gives most tokens a second.
  void trim(std::span<Draft> drafts);

  /// Takes the time of a run that had a row for each of so many texts, and the rest for drafts.
  void record(size_t texts, size_t rows, double seconds);
  /// Says that there was a run of another kind.
  void skip() { last_ = {}; }

 private:
  /// With drafts, a run has up to 2, 4, 8, 16 or 32 rows. Those fill whole tiles, and need few
  /// plans.
  static constexpr size_t sizes = 5;
  static constexpr size_t most_rows = 1U << sizes;

  /// The time of a run, over that of the same texts without drafts.
  struct Cost {
    double excess = 0;  ///< Over the guess that it starts as.
    double samples = 0;
  };

  struct Timing {
    size_t texts = 0;
    size_t rows = 0;
    double seconds = 0;
  };

  Cost& entry(size_t texts, size_t rows);
  double cost(size_t texts, size_t rows);

  std::array<std::array<Cost, sizes>, largest_batch> costs_;
  Timing last_;
};

}  // namespace trivet::runtime
