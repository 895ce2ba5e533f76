// B of a `block_matmul`. Each block of K is unpacked into scratch memory, once for all its tiles.
//
// Beside float rows, the codes become float weights. Beside rows that are codes too, they become
// int8, less their zero. The microkernel then sums one span of K at a time, within which both
// scales stay the same, and those sums are scaled and added up as floats. A tile that is alone
// unpacks those in its registers, and gets the same sums.
#pragma once

#include "backend/cpu/gemm/b_loader.h"
#include "ir/primitives/block_matmul.h"

namespace trivet::cpu {

/// How many steps of K are unpacked with one zero and one scale. 1 for any other GEMM.
int64_t span_of(const Gemm& gemm);

class BlockWeights : public BLoader {
 public:
  BlockWeights(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks);

  bool copies() const override { return true; }
  loop::Value stored(const BBlock& at) override { return codes_at(at); }
  int64_t stored_elements(int64_t weights) const override { return weights * form_.bits / 8; }
  loop::Value load(const BBlock& at, const Dim& length, const Dim& rows) override;
  void serve(const loop::Value& start, const RowTile& tile, bool is_alone,
             const Multiply& multiply) override;
  const BlockWeights* scaled_spans() const override { return has_codes_ ? this : nullptr; }

  // These two are for one of the spans of the block that was loaded last.

  /// What each vector of a row's accumulators starts from.
  std::vector<loop::Value> starting_sums(const Dim& span) const;
  std::vector<loop::Value> scales_of(const Dim& span) const;

  /// Adds a tile's `products` to the float `sums` of the rows at `positions`. `k` is in their span.
  void add_scaled(const std::vector<loop::Value>& products, const std::vector<loop::Value>& scales,
                  const Dim& k, const std::vector<Dims>& positions, const loop::Value& sums) const;

  /// All of a span's work, for a tile of the microkernel's `lone_rows` at most.
  void unpack_and_multiply(const BBlock& at, const Dim& span, const AOperand& rows,
                           const std::vector<Dims>& positions, const loop::Value& sums) const;

 private:
  loop::Value codes_at(const BBlock& at) const;
  std::vector<loop::Value> parameters(int operand, const Dim& panel, const Dim& k) const;
  void prefetch_scales(const Dim& panel, const Dim& k) const;
  void unpack_span(const BBlock& at, const loop::Value& codes, const Dim& span);
  void for_codes(const loop::Value& codes, const Dim& span, DType type,
                 const std::function<loop::Value(const loop::Value&, int)>& convert);
  void unpack_to_floats(const loop::Value& codes, const Dim& span, std::vector<loop::Value> zeros,
                        const std::vector<loop::Value>& scales);
  void unpack_to_bytes(const loop::Value& codes, const Dim& span,
                       const std::vector<loop::Value>& zeros);
  std::vector<loop::Value> centre_and_multiply(const AOperand& rows, const loop::Value& codes,
                                               const std::vector<loop::Value>& zeros) const;
  loop::Value slot(const loop::Value& table, const Dim& span, int vector) const;

  KernelBuilder& b_;
  const Gemm& gemm_;
  const Panels& panels_;
  const Microkernel& microkernel_;
  const KBlocks& k_blocks_;
  const attr::BlockMatmul& form_;
  bool has_codes_;  ///< Whether the rows are codes.
  int64_t span_;
  loop::Value unpacked_;
  // Beside codes, these have a row for each span.
  loop::Value scales_;
  loop::Value starts_;
};

}  // namespace trivet::cpu
