#include "backend/cpu/gemm/block_loader.h"

#include <numeric>

#include "backend/cpu/gemm/block_reader.h"

namespace trivet::cpu {
namespace {

class BlockLoader : public PanelLoader {
 public:
  BlockLoader(KernelBuilder& b, const Gemm& gemm, const Panels& panels, const KBlocks& k_blocks)
      : PanelLoader(b, gemm, panels, k_blocks),
        lanes_(panels.microkernel.lanes),
        weights_(b, gemm.anchor, lanes_),
        unpacked_(b.scratch(DType::F32, k_blocks.chunk * panels.width)) {}

  bool copies() const override { return true; }

  loop::Value load(const BBlock& at, const Dim& length) override {
    const int64_t group = weights_.layout.group;
    b.loop(0, length / BlockLayout::run, k_blocks.chunk / BlockLayout::run, [&](const Dim& run) {
      const Dim first = run * BlockLayout::run;
      const Dim k = b.let(k_blocks.start(at.block) + first, gemm.k);
      b.loop(panels.microkernel.vectors, [&](const Dim& vector) {
        // Past the last vector that has any columns, that one comes again.
        const Dim number = at.panel * panels.microkernel.vectors + vector;
        const Dim column = min(number, (gemm.n - 1) / lanes_) * lanes_;
        unpack_run({weights_.address(column / BlockLayout::width, k / group),
                    b.let(column % BlockLayout::width, BlockLayout::width)},
                   b.let(k % group / BlockLayout::run, group / BlockLayout::run),
                   b.offset(unpacked_, first * panels.width + vector * lanes_));
      });
    });
    return unpacked_;
  }

 private:
  /// What turns the codes of one block into floats. The minima may be null.
  struct Parameters {
    loop::Value zeros;
    loop::Value scales;
    loop::Value minima;
  };

  Parameters parameters(const BlockReader::Place& at, const Dim& k) const {
    const loop::Value zeros = weights_.layout.zeros
                                  ? weights_.zeros(at, k)
                                  : b.constant(make_integer(DType::I32, weights_.zero));
    return {b.convert(zeros, DType::F32), weights_.scales(at, k),
            weights_.layout.minima ? weights_.minima(at, k) : loop::Value()};
  }

  loop::Value weight(const loop::Value& code, const Parameters& block) const {
    const loop::Value steps = b.apply(Op::Sub, {b.convert(code, DType::F32), block.zeros});
    loop::Value x = b.apply(Op::Mul, {steps, block.scales});
    if (weights_.format.rounded)
      x = b.convert(b.convert(x, weights_.layout.scales.type), DType::F32);
    return block.minima ? b.apply(Op::Add, {x, block.minima}) : x;
  }

  void unpack_run(const BlockReader::Place& at, const Dim& run, const loop::Value& to) {
    const Dim k = run * BlockLayout::run;
    prefetch_share(at, run);
    Parameters block;
    for (int step = 0; step < BlockLayout::steps; ++step) {
      const int first = step * BlockLayout::step;
      if (first % std::gcd(weights_.format.block, BlockLayout::run) == 0)
        block = parameters(at, k + first);
      const loop::Value codes = b.bitcast(weights_.codes(at, k, step), DType::I32);
      for (int i = 0; i < BlockLayout::step; ++i) {
        const loop::Value low = b.apply(Op::ShiftRight, {codes, b.constant_like(codes, 8 * i)});
        b.store(b.offset(to, (first + i) * panels.width),
                weight(b.apply(Op::And, {low, b.constant_like(low, 255)}), block));
      }
    }
  }

  /// Between them, the vectors of a group's runs fetch as many bytes of a later group.
  void prefetch_share(const BlockReader::Place& at, const Dim& run) const {
    const BlockLayout& layout = weights_.layout;
    const int64_t vectors = BlockLayout::width / lanes_;
    const int64_t share = layout.group_bytes / (layout.group / BlockLayout::run * vectors);
    const Dim first = (run * vectors + at.column / lanes_) * share + bytes_ahead;
    for (int64_t byte = 0; byte < share; byte += cache_line)
      b.prefetch(b.offset(at.group, first + byte));
  }

  int lanes_;
  BlockReader weights_;
  loop::Value unpacked_;
};

}  // namespace

std::unique_ptr<BLoader> make_block_loader(KernelBuilder& b, const Gemm& gemm, const Panels& panels,
                                           const KBlocks& k_blocks) {
  return std::make_unique<BlockLoader>(b, gemm, panels, k_blocks);
}

}  // namespace trivet::cpu
