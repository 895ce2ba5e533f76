// The transforms on both sides of a Winograd convolution's matmuls. A row of that GEMM is
// one tile of the image, and has a sum of its own for each point.
#pragma once

#include "backend/cpu/gemm/blocking.h"
#include "backend/cpu/gemm/outliers.h"

namespace trivet::cpu {

/// Transforms each block of tiles into scratch memory. A tap is a point. Each tile is shown to
/// `outliers`.
std::unique_ptr<ALoader> make_winograd_tiles(KernelBuilder& b, const Gemm& gemm,
                                             const RowBlocks& blocks, const Outliers& outliers,
                                             int lanes);

/// Turns the sums of one tile and one panel back into pixels.
class WinogradPixels {
 public:
  WinogradPixels(KernelBuilder& b, const Gemm& gemm, int64_t width, int lanes);

  /// `sums` has a panel's width of floats for each point. Returns the least energy with which a
  /// pixel stands clear of the tile's rounding errors.
  loop::Value transform(const loop::Value& sums) const;

  /// Gets a pixel's position, and where `transform` leaves its sums.
  using Body = std::function<void(const Dims&, const loop::Value&)>;
  /// Over the pixels of a tile that lie inside the image.
  void for_pixels(const Dims& tile, const Body& body) const;

 private:
  KernelBuilder& b_;
  const Gemm& gemm_;
  int64_t width_;
  int lanes_;
  loop::Value pixels_;
};

}  // namespace trivet::cpu
