// What the tests of quantised layers share.
#pragma once

#include "kernels/harness.h"

namespace trivet::test {

/// Drawn from `choices`.
inline Tensor drawn(DType type, const Ints& shape, const Ints& choices) {
  Random random(shape.back());
  Tensor codes(type, shape);
  for (int64_t i = 0; i < codes.size(); ++i)
    write_element(codes, i, make_integer(type, random.pick(choices)));
  return codes;
}

inline Value constant_codes(Net& net, DType type, const Ints& shape, int64_t least,
                            int64_t greatest) {
  return ops::constant(net.graph, drawn(type, shape, axis_range(least, greatest + 1)));
}

}  // namespace trivet::test
