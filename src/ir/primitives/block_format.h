// How weights of a few bits lie in memory, with a scale for each block of K. This one description
// serves the packer, the definitions and the kernels, on every target.
//
// A weight is `(code - zero) * scale + minimum`. A *panel* holds 32 columns, as one stream of
// *groups* along K. A group has its parameters first, each as rows of 32 columns, and then its
// codes in *runs* of 32 weights. A run is rows of 32 words, and a word has four neighbours along K
// in its four bytes, as a dot product takes them. Those four are a *step*.
//
// Codes are split into *planes* of 8, 4, 2 or 1 bits, so 5 bits are a plane of 4 and a plane of 1.
// The bytes of a narrow plane hold several steps, the first in their low bits.
#pragma once

#include "ir/graph/attributes.h"
#include "trivet/tensor.hpp"

namespace trivet {

struct BlockFormat {
  int64_t bits = 8;
  int64_t block = 32;     ///< How many weights share a scale. It is a multiple of 16.
  int64_t mantissa = 10;  ///< Of the scales: 7 for bfloat16, 10 for float16 or 23 for float32.
  int64_t zero = 0;
  /// If set, each block has a zero of its own instead: a byte for 8, or a float for 32. For 4, the
  /// low bits of its 16-bit scale serve as that too.
  std::optional<int64_t> zero_bits;
  std::optional<Integers> codebook;  ///< If set, it has the int8 that each code stands for.
  bool has_minimum = false;
  /// If set, so many weights share a scale and a minimum, and each block has a multiplier for each.
  std::optional<int64_t> super_block;
  /// A block's two multipliers are the halves of one byte. Otherwise each is an int8.
  bool nibbles = false;
  bool rounded = false;  ///< As in attr::Dequantise.

  bool operator==(const BlockFormat&) const = default;
  Fields fields() {
    return {{"bits", &bits},           {"block", &block},
            {"mantissa", &mantissa},   {"zero", &zero},
            {"zero_bits", &zero_bits}, {"codebook", &codebook},
            {"minimum", &has_minimum}, {"super_block", &super_block},
            {"nibbles", &nibbles},     {"rounded", &rounded}};
  }
};

int64_t mantissa_of(DType type);

/// Where a format has its parts. All offsets are in bytes.
struct BlockLayout {
  static constexpr int64_t width = 32;  ///< Of a panel.
  static constexpr int64_t run = 32;
  static constexpr int step = 4;
  static constexpr int steps = run / step;

  struct Parameter {
    explicit operator bool() const { return period > 0; }
    /// Within a group, for the weight `k` of that. The numbers may be Dims.
    template <class Number>
    Number at(const Number& k, const Number& column) const {
      return (k / period * width + column) * static_cast<int64_t>(size_of(type)) + offset;
    }

    int64_t offset = 0;
    DType type = DType::U8;
    int64_t period = 0;  ///< How many weights share one. It is 0 if the format has none.
  };

  struct Plane {
    /// Within a run, the word that has this step.
    template <class Number>
    Number at(const Number& number, const Number& column) const {
      return (number / (8 / bits) * width + column) * step + offset;
    }
    /// Where the step is in that word's bytes.
    template <class Number>
    Number shift(const Number& number) const {
      return number % (8 / bits) * bits;
    }

    int64_t offset;
    int bits;
    int place;  ///< Of its bits in a code.
  };

  /// Throws ModelError unless the format makes sense.
  explicit BlockLayout(const BlockFormat& format);

  /// Of the uint32 that hold a matrix: its panels, the groups of each, and the words of a group.
  Integers shape(int64_t columns, int64_t depth) const;
  /// Within a group, where the run starts that has its weight `k`.
  template <class Number>
  Number run_at(const Number& k) const {
    return k / run * run_bytes + first_run;
  }

  int64_t group;  ///< How many weights of a column it has.
  Parameter scales;
  Parameter minima;
  Parameter zeros;
  Parameter multipliers;
  Parameter minimum_multipliers;
  std::vector<Plane> planes;
  int64_t first_run = 0;
  int64_t run_bytes = 0;
  int64_t group_bytes;
};

}  // namespace trivet
