// What the tests of convolutions and pools share.
#pragma once

#include "kernels/harness.h"

namespace trivet::test {

/// A window that is the same along each of `rank` axes.
inline Window square(size_t rank, int size, int stride = 1, int padding = 0, int dilation = 1) {
  return {Dims(rank, size), Dims(rank, stride), Dims(rank, dilation), Dims(rank, padding),
          Dims(rank, padding)};
}

inline Value convolve(Net& net, Value x, const Window& taps, const Dim& out, int64_t groups = 1) {
  return ops::conv(x, net.weights(join(taps.size, {x.dim(-1) / groups, out})), taps, groups);
}

}  // namespace trivet::test
