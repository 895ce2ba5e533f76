// A microkernel multiplies MR rows of A by NR columns of B, and keeps the MR by NR results in
// vector registers, its accumulators, while it walks along K in steps of KR. This description is
// all that the packer and the GEMM's loops know of number types and instructions.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph/graph.h"
#include "ir/loop/builder.h"
#include "target/cpu.h"

namespace trivet::cpu {

struct MicrokernelType;

/// Positive weights that add up to at most this can meet any bytes, and not overflow an int16. So
/// can negative ones.
inline constexpr int streak_limit = 128;

/// The operands of one step of K.
struct KStep {
  const MicrokernelType& type;
  /// Each row of A has its next KR elements at `k` from here.
  std::span<const loop::Value> rows;
  Dim k;
  /// B, as a vector for each vector of accumulators in a row. Each column has its KR elements side
  /// by side, so such a vector has `lanes` times KR.
  std::span<const loop::Value> columns;
  /// Variables of `lanes` lanes, row by row.
  std::span<const loop::Value> accumulators;
  int lanes;
  /// In a streak, the accumulators have these int16 variables beside them, which start at 0.
  std::span<const loop::Value> streak_sums;
  bool ends_streak = false;
};

/// The microkernels of all sizes for one way to multiply. microkernels/ has a file for each.
struct MicrokernelType {
  DType a;
  DType b;  ///< Weights that are stored as 16-bit floats are upcast to this on their way.
  DType accumulator;
  int kr = 1;                              ///< A power of two. So many of B fit 8 bytes.
  std::vector<std::string_view> features;  ///< What it needs of the target, or its architecture.
  int temporaries = 1;  ///< The vector registers that `step` needs beside `columns`.
  /// Whether it adds a streak of steps up in 16 bits, which only some weights allow.
  bool has_streaks = false;
  /// Adds the step's products to the accumulators.
  void (*step)(loop::Builder& b, const KStep& step);
  /// Only for a `paired_matmul`. Takes the step and the next, whose columns are `second`.
  void (*pair)(loop::Builder& b, const KStep& step, std::span<const loop::Value> second) = nullptr;
};

bool runs_on(const MicrokernelType& type, const Cpu& target);

/// The best first. A GEMM gets the first that suits it and the target.
std::vector<const MicrokernelType*>& microkernel_types();

struct Microkernel {
  /// The tallest that is `vectors` wide.
  Microkernel(const Cpu& target, const MicrokernelType& type, int vectors);

  /// Also the width of a panel of packed weights.
  int64_t nr() const { return int64_t{vectors} * lanes; }
  /// Rows are cut evenly, so a tile of at most this many is the only one of its block.
  int lone_rows() const { return (mr - 1) / 2; }
  /// See `ALoader::interleaved`.
  bool takes_interleaved_rows() const { return type.kr == 1; }

  const MicrokernelType& type;
  int lanes;    ///< The accumulators in a vector.
  int vectors;  ///< In a row of accumulators.
  int mr;
  int streak = 1;  ///< The steps in a streak.
};

/// Null unless `node` is a GEMM that some type of microkernel can compute on this target.
const MicrokernelType* find_microkernel(const Cpu& target, const Node& node);

/// The best way to multiply codes by int8 weights. Every CPU has one.
const MicrokernelType& integer_microkernel_for(const Cpu& target, bool allow_streaks);

/// The best that multiplies 16-bit integers.
const MicrokernelType& word_microkernel_for(const Cpu& target);

/// The fastest for a result that has this many columns, or for a wide one if that varies.
Microkernel best_microkernel(const Cpu& target, const MicrokernelType& type, const Dim& n);

/// For a GEMM that has one. If its weights are packed, it is the one that they were packed for.
Microkernel choose_microkernel(const Cpu& target, const Node& gemm);

}  // namespace trivet::cpu
