// How a convolution or a pool slides over its input.
#include "ir/primitives/primitives.h"

namespace trivet {

const Window& Window::of(const Node& node) {
  return node.is(prim::conv) ? node.as<attr::Conv>().window : node.as<Window>();
}

Attributes Window::in(const Node& node) const {
  if (!node.is(prim::conv)) return *this;
  attr::Conv conv = node.as<attr::Conv>();
  conv.window = *this;
  return conv;
}

Dim Window::covered_length(size_t axis, const Dim& count) const {
  return (count - 1) * strides[axis] + (size[axis] - 1) * dilations[axis] + 1;
}

Dims Window::result_shape(const Dims& space) const {
  Dims shape;
  for (size_t i = 0; i < space.size(); ++i) {
    const Dim reach = covered_length(i, 1);
    shape.push_back((before[i] + space[i] + after[i] - reach) / strides[i] + 1);
  }
  return shape;
}

Dims Window::coordinates(const Dims& position, const Dims& tap) const {
  Dims at;
  for (size_t i = 0; i < position.size(); ++i) {
    at.push_back(position[i] * strides[i] + tap[i] * dilations[i] - before[i]);
  }
  return at;
}

}  // namespace trivet
