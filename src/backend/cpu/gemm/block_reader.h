// Reads weights that are in a BlockFormat, as vectors across their columns.
#pragma once

#include "backend/kernel_builder.h"
#include "ir/primitives/block_matmul.h"

namespace trivet::cpu {

/// The weights of a `block_matmul`.
class BlockReader {
 public:
  /// Some of the columns of one group.
  struct Place {
    loop::Value group;  ///< Its bytes.
    Dim column;         ///< The first, within the panel.
  };

  BlockReader(KernelBuilder& b, Value anchor, int lanes);

  /// The bytes of a panel, from one of its groups on.
  loop::Value address(const Dim& panel, const Dim& group) const;

  // Each `k` counts from the start of the group. These give float32.
  loop::Value scales(const Place& at, const Dim& k) const;
  loop::Value minima(const Place& at, const Dim& k) const;
  /// Integers, unless the format has floats.
  loop::Value zeros(const Place& at, const Dim& k) const;

  /// One step of the run that has `k`, as a uint32 for each column. They are a codebook's entries
  /// less the least of those, if there is one.
  loop::Value codes(const Place& at, const Dim& k, int step) const;

  const BlockFormat& format;
  BlockLayout layout;
  int64_t panel_bytes;
  // What `codes` gives is at most the first. Where all share a zero, it is the second.
  int64_t greatest;
  int64_t zero;

 private:
  loop::Value parameter(const BlockLayout::Parameter& which, const Place& at, const Dim& k) const;
  loop::Value scaled(const loop::Value& x, const BlockLayout::Parameter& multipliers,
                     const Place& at, const Dim& k, int nibble) const;
  loop::Value word(int64_t value) const;

  KernelBuilder& b_;
  int lanes_;
  Value packed_;
};

/// A uint32 with this in each of its bytes.
inline int64_t in_each_byte(int64_t value) { return value * 0x01010101; }

}  // namespace trivet::cpu
