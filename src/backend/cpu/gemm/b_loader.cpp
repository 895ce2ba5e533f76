#include "backend/cpu/gemm/b_loader.h"

#include "backend/cpu/gemm/block_loader.h"
#include "backend/evaluator.h"
#include "ir/expr/shape.h"
#include "ir/primitives/block_matmul.h"

namespace trivet::cpu {
namespace {

/// Weights that were packed while compiling.
class PackedWeights : public PanelLoader {
 public:
  using PanelLoader::PanelLoader;

  bool copies() const override { return false; }
  loop::Value load(const BBlock& at, const Dim& /*length*/) override { return stored(at); }

  loop::Value stored(const BBlock& at) override {
    const Value weights = gemm.weights();
    const Location start = *b.locate(weights, Dims(weights.rank(), 0));
    const Dim per_panel = product(part(weights.shape(), 2, -1)) * gemm.kr();
    const Dim rows =
        (gemm.group(at.item) * panels.count + at.panel) * per_panel + k_blocks.start(at.block);
    return b.offset(start.buffer, start.address + rows * panels.width);
  }
};

/// Packed weights of 8 or 16 bits, which become floats once for all the tiles. The first does it as
/// it multiplies, and leaves them in scratch memory for the others. One that is alone stores
/// nothing.
class NarrowWeights : public PackedWeights {
 public:
  NarrowWeights(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks)
      : PackedWeights(b, gemm, panels, k_blocks),
        zeros_(b, gemm, panels),
        upcast_(
            b.scratch(panels.microkernel.type.b, k_blocks.taps * k_blocks.chunk * panels.width)) {}

  bool copies() const override { return true; }

  loop::Value load(const BBlock& at, const Dim& /*length*/) override {
    zeros_.load(at);
    return stored(at);
  }

  void serve(const loop::Value& start, const RowTile& tile, bool is_alone,
             const Multiply& multiply) override {
    BOperand narrow = panel_at(start);
    narrow.load = [this, plain = narrow.load](const BOperand::Pointers& pointers, const Dim& step,
                                              int v) {
      return zeros_.centre(plain(pointers, step, v), int64_t{v} * panels.microkernel.lanes);
    };
    if (is_alone) return multiply(narrow);
    const auto load_and_keep = [&](const BOperand::Pointers& pointers, const Dim& step, int v) {
      const loop::Value vector = narrow.load(pointers, step, v);
      b.store(b.offset(pointers[1], step * narrow.pitch + v * vector.type.lanes), vector);
      return vector;
    };
    b.when_holds(
        tile.number - 1, [&] { multiply(panel_at(upcast_)); },
        [&] { multiply({{start, upcast_}, narrow.pitch, load_and_keep}); });
  }

 private:
  WeightZeros zeros_;
  loop::Value upcast_;
};

/// Any other B, which is packed into scratch memory as it is needed.
class PackedOnDemand : public PanelLoader {
 public:
  PackedOnDemand(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks)
      : PanelLoader(b, gemm, panels, k_blocks),
        is_whole_(panels.are_packed_whole()),
        most_(is_whole_ ? gemm.k : k_blocks.taps * k_blocks.chunk),
        packed_(b.scratch(panels.microkernel.type.b, most_ * panels.width)) {}

  bool copies() const override { return true; }

  loop::Value load(const BBlock& at, const Dim& length) override {
    const Dim start = k_blocks.start(at.block);
    if (!is_whole_) {
      panels.pack(at.item, at.panel, {start, length, most_}, packed_);
      return packed_;
    }
    b.when_holds(-at.block, [&] { panels.pack(at.item, at.panel, {0, gemm.k, most_}, packed_); });
    return b.offset(packed_, start * panels.width);
  }

 private:
  bool is_whole_;
  Dim most_;  ///< Of K at a time.
  loop::Value packed_;
};

}  // namespace

std::unique_ptr<BLoader> make_b_loader(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                                       const KBlocks& k_blocks) {
  if (!gemm.is_packed()) return std::make_unique<PackedOnDemand>(b, gemm, panels, k_blocks);
  if (gemm.anchor->is(prim::block_matmul)) return make_block_loader(b, gemm, panels, k_blocks);
  if (is_float(panels.microkernel.type.b) && gemm.weights().dtype() != panels.microkernel.type.b)
    return std::make_unique<NarrowWeights>(b, gemm, panels, k_blocks);
  return std::make_unique<PackedWeights>(b, gemm, panels, k_blocks);
}

WeightZeros::WeightZeros(KernelBuilder& b, const Gemm& gemm, const Panels& panels)
    : b_(b),
      gemm_(gemm),
      panels_(panels),
      row_(gemm.weight_zeros() ? b.scratch(DType::F32, panels.width) : loop::Value()) {}

void WeightZeros::load(const BBlock& block) const {
  if (!row_) return;
  const int count = panels_.microkernel.lanes;
  for (int64_t column = 0; column < panels_.width; column += count)
    b_.store(b_.offset(row_, column), b_.constant(make_scalar(DType::F32, 0), count));
  const Dim first = gemm_.group(block.item) * gemm_.n + block.panel * panels_.width;
  panels_.for_vectors(block.panel, [&](const Dim& column, const Lanes& lanes) {
    b_.write({row_, column}, Evaluator(b_, lanes).value(gemm_.weight_zeros(), {first + column}),
             lanes);
  });
}

loop::Value WeightZeros::centre(const loop::Value& weights, int64_t column) const {
  if (!row_) return weights;
  return b_.apply(Op::Sub, {weights, b_.load(b_.offset(row_, column), weights.type.lanes)});
}

BOperand read_panel(loop::Builder& b, const Microkernel& microkernel, const loop::Value& start,
                    std::optional<int64_t> row_length) {
  const DType type = start.type.element == DType::I16 ? DType::I16 : microkernel.type.b;
  const int count = microkernel.lanes * microkernel.type.kr;
  const int64_t pitch = row_length.value_or(microkernel.nr()) * microkernel.type.kr;
  return {{start}, pitch, [=, &b](const BOperand::Pointers& pointers, const Dim& step, int v) {
            return b.convert(b.load(b.offset(pointers[0], step * pitch + v * count), count), type);
          }};
}

}  // namespace trivet::cpu
