// The constant weights of a quantised matmul, apart from how the graph spells them.
#pragma once

#include <optional>

#include "ir/primitives/quantised.h"

namespace trivet {

struct QuantisedWeights {
  /// The blocks of K that kernels take are multiples of this.
  static constexpr int64_t block_unit = 16;

  /// Nothing unless `x` is a matrix of constant codes of at most 8 bits, with constant parameters.
  static std::optional<QuantisedWeights> of(const Quantised& x);
  static std::optional<QuantisedWeights> of(Value x);
  /// Side by side. Each `is_like` the others.
  static QuantisedWeights concatenated(const std::vector<QuantisedWeights>& parts);

  /// The `dequantise` node.
  Value add_to(Graph& graph) const;
  bool is_like(const QuantisedWeights& other) const;

  int64_t depth() const { return codes.shape()[0]; }
  int64_t columns() const { return codes.shape()[1]; }
  bool has_blocks() const { return block < depth(); }
  /// Whether integer kernels can multiply codes by these: in whole rows, or else in their blocks.
  bool takes_codes() const;

  Constant codes;  ///< [K, N], one to a byte.
  int64_t bits;    ///< 4 or 8: how many they need.
  // These two are [blocks, N], where either axis may be 1.
  Constant zeros;
  std::optional<Constant> scales;
  int64_t block;         ///< Along K. It is K if a column has one zero and one scale.
  bool rounded = false;  ///< See attr::Dequantise.
};

}  // namespace trivet
