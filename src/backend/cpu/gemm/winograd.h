// The transforms on both sides of a Winograd convolution's GEMM. A row of that GEMM is
// one tile of the image, and has a sum of its own for each point.
#pragma once

#include "backend/cpu/gemm/b_loader.h"
#include "backend/cpu/gemm/outliers.h"
#include "backend/cpu/gemm/output_transform.h"
#include "backend/cpu/gemm/winograd_transforms.h"

namespace trivet::cpu {

/// Where a tile lies along a spatial axis. With a dilation, the pixels that far apart make an image
/// of their own, and the tiles cover one such image after another.
struct TileSpan {
  TileSpan(const Gemm& gemm, const Dims& tile, int axis)
      : step(Window::of(*gemm.anchor).dilations[axis]), number(tile[axis + 1]) {
    if (step != 1) {
      const Dim per_image = gemm.m.end()[axis - 2] / step;
      first = number / per_image;
      number = number % per_image;
    }
    first = first + number * gemm.winograd[axis].outputs * step;
  }

  Dim step;
  Dim number;  ///< Within its image.
  Dim first;   ///< The pixel of the result.
};

/// Transforms each block of tiles into scratch memory. A tap is a point. Each tile of floats is
/// shown to `outliers`. Codes have none, and become int16.
std::unique_ptr<ALoader> make_winograd_tiles(KernelBuilder& b, const Gemm& gemm,
                                             const RowBlocks& blocks, const Outliers* outliers,
                                             const Microkernel& microkernel);

/// Turns the sums of each tile back into pixels.
class WinogradOutput : public OutputTransform {
 public:
  WinogradOutput(KernelBuilder& b, const Gemm& gemm, const Panels& panels, OutputStage& stage);

  bool can_be_bypassed() const override { return false; }
  void prefetch(const Dims& tile, const Dim& panel) override;

 protected:
  /// Gets a pixel's position, and where `transform` leaves its sums.
  using PixelBody = std::function<void(const Dims&, const loop::Value&)>;

  /// Over the pixels of a tile that lie inside the image.
  void for_pixels(const Dims& tile, const PixelBody& body) const;
  /// `sums` has a panel's width for each point. Each column of points is shown to `see`, and each
  /// pixel goes through `finish`.
  void transform(const loop::Value& sums, const std::function<void(const Vectors&)>& see,
                 const std::function<loop::Value(const loop::Value&)>& finish) const;
  void pass_pixels_on(const ResultRow& row) const;

 private:
  loop::Value pixels_;
};

/// For floats. It computes those pixels again that it cannot vouch for.
std::unique_ptr<OutputTransform> make_checked_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                              const Panels& panels,
                                                              OutputStage& stage,
                                                              const Outliers& outliers);

/// For int8 weights. A block of K must be one line of points.
std::unique_ptr<BLoader> make_winograd_weights(KernelBuilder& b, const Gemm& gemm,
                                               const Panels& panels, const KBlocks& k_blocks);

/// For codes. See winograd_codes.cpp.
std::unique_ptr<OutputTransform> make_exact_winograd_output(KernelBuilder& b, const Gemm& gemm,
                                                            const Panels& panels,
                                                            OutputStage& stage);

}  // namespace trivet::cpu
