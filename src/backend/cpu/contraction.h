// Products and convolutions, seen as one thing: for each of a batch, a matrix of rows times a
// matrix of weights. A convolution's rows are its output pixels, and its batch is its images and
// groups.
#pragma once

#include <memory>

#include "backend/kernel_builder.h"
#include "ops/primitives.h"
#include "support/memory.h"

namespace trivet::cpu {

inline constexpr int64_t floats_per_line = cache_line / sizeof(float);

struct Contraction {
  explicit Contraction(Value anchor);

  /// The index into the batch of the item with this number.
  Dims item(loop::Builder& b, const Dim& number) const;
  /// The anchor's own index.
  Dims point(const Dims& item, const Dim& row, const Dim& column) const;
  /// The second operand's index, before packing. `k` runs along the whole depth.
  Dims weight_index(const Dims& item, const Dim& k, const Dim& column) const;
  /// Which group of packed weights an item of the batch uses.
  Dim group(const Dims& item) const { return is_conv() ? item[1] : 0; }
  Value input() const { return anchor->operands[0]; }
  Value weights() const { return anchor->operands[1]; }
  bool is_packed() const { return has_packed_weights(*anchor); }
  bool is_conv() const;
  /// Whether a row is more than one pixel of the input, or may lie in its padding.
  bool has_window() const;

  Value anchor;
  Dims batch;
  Dims rows;
  Dim columns;  ///< Of one item.
  Dim depth;
};

/// Gives a register tile its rows. A row's depth is `taps` runs of `run` adjacent floats.
class RowSource {
 public:
  virtual ~RowSource() = default;

  /// Makes `count` rows from `first` on ready, until it is called again.
  virtual void stage(const Dims& item, const Dim& first, const Dim& count) = 0;
  /// The start of one of those rows.
  virtual loop::Value row(const Dim& number) = 0;
  /// How far from a row's start a tap's run begins.
  virtual Dim tap_offset(const Dim& /*tap*/) const { return 0; }

  Dim taps = 1;
  Dim run;
  /// How many rows take turns in memory, with `packed_run` floats each.
  int64_t interleaved = 1;
};

/// Reads the first operand where it lies, if it can. Otherwise each block of up to `most_rows` rows
/// is first computed into scratch memory, with its padding. No element is stored once per tap.
std::unique_ptr<RowSource> make_row_source(KernelBuilder& b, const Contraction& problem,
                                           const Dim& most_rows, int lanes);

}  // namespace trivet::cpu
