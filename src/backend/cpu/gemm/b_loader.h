// Where a microkernel finds B, the second operand of a GEMM.
#pragma once

#include <memory>

#include "backend/cpu/gemm/accumulators.h"
#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/panels.h"

namespace trivet::cpu {

/// One block of K, of one panel.
struct BBlock {
  Dims item;
  Dim panel;
  Dim block;
};

class BLoader {
 public:
  using Multiply = std::function<void(const BOperand&)>;

  virtual ~BLoader() = default;

  /// Whether it passes any of B through scratch memory.
  virtual bool copies() const = 0;
  /// Where a block of packed panels lies, so that it can be prefetched. Null for any other B.
  virtual loop::Value stored(const BBlock& /*block*/) { return {}; }
  /// Makes a block of `length` ready, until it is called again. Returns where that starts.
  virtual loop::Value load(const BBlock& block, const Dim& length) = 0;
  /// Has one of the tiles that share that block multiply by it.
  virtual void serve(const loop::Value& start, const RowTile& tile, bool is_alone,
                     const Multiply& multiply) = 0;
};

std::unique_ptr<BLoader> make_b_loader(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                                       const KBlocks& k_blocks);

/// A panel that is read where it lies, and widened if it is narrower than the microkernel's type.
/// It is packed, unless it is some columns of rows of this length.
BOperand read_panel(loop::Builder& b, const Microkernel& microkernel, const loop::Value& start,
                    std::optional<int64_t> row_length = {});

/// The zeros of one panel's weights, if they have any.
class WeightZeros {
 public:
  WeightZeros(KernelBuilder& b, const Gemm& gemm, const Panels& panels);

  void load(const BBlock& block) const;
  /// `weights`, which start at this column of the panel, less their zeros.
  loop::Value centre(const loop::Value& weights, int64_t column) const;

 private:
  KernelBuilder& b_;
  const Gemm& gemm_;
  const Panels& panels_;
  loop::Value row_;
};

/// A loader whose blocks end up as panels, which each tile reads as they are.
class PanelLoader : public BLoader {
 public:
  PanelLoader(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks)
      : b(b), gemm(gemm), panels(panels), k_blocks(k_blocks) {}

  void serve(const loop::Value& start, const RowTile& /*tile*/, bool /*is_alone*/,
             const Multiply& multiply) override {
    multiply(panel_at(start));
  }

 protected:
  BOperand panel_at(const loop::Value& start) const {
    return read_panel(b, panels.microkernel, start);
  }

  KernelBuilder& b;
  const Gemm& gemm;
  const Panels& panels;
  const KBlocks& k_blocks;
};

}  // namespace trivet::cpu
