// The benchmark's results, for programs to read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/measurement.h"

namespace trivet::cli {

struct Case {
  std::string model;
  SizeValues dims;
  std::optional<int64_t> batch_size;
  std::optional<int64_t> sequence_length;
  Measurement measurement;

  /// Samples per second. A model without a batch takes one a run.
  double throughput() const {
    return static_cast<double>(batch_size.value_or(1)) / measurement.figures.median;
  }
};

/// Such as "batch=1 seq=128".
std::string dims_text(const SizeValues& dims);

/// Both have the same fields. A failed case's figures are nan in CSV, and null in JSON, which has
/// no NaN.
std::string to_csv(const std::vector<Case>& cases);
std::string to_json(const std::vector<Case>& cases);

}  // namespace trivet::cli
