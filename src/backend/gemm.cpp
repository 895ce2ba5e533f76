#include "backend/gemm.h"

#include "ir/expr/shape.h"
#include "ir/primitives/attention.h"
#include "ir/primitives/ordered_matmul.h"

namespace trivet {

Gemm::Gemm(Value anchor)
    : anchor(anchor),
      operands(anchor->operands),
      n(anchor.dim(-1)),
      k(product(anchor->definition->body->extents)) {
  if (is_conv()) {
    batch = {anchor.dim(0), anchor->as<attr::Conv>().groups};
    m = part(anchor.shape(), 1, -1);
    n = n / batch[1];
    winograd = winograd_axes(anchor->as<attr::Conv>());
    for (size_t i = 0; i < winograd.size(); ++i) {
      const Dim& dilation = Window::of(*anchor).dilations[i];
      m[i] = ceil_div(m[i], winograd[i].outputs * dilation) * dilation;
      points *= winograd[i].points();
      k = points * channels();
    }
    return;
  }
  if (anchor->is(prim::attention)) {  // Its rows are the queries of all the heads of one group.
    k = weights().dim(-2);
    batch = part(weights().shape(), 0, -2);
    m = {heads_per_group(anchor.dim(-3), batch.back()) * anchor.dim(-2)};
    return;
  }
  const bool shared = is_packed() || weights().rank() == 2;
  batch = part(anchor.shape(), 0, shared ? 0 : -2);
  m = part(anchor.shape(), std::ssize(batch), -1);
}

void Gemm::join_images() {
  m = join({batch[0]}, m);
  batch[0] = 1;
}

Value Gemm::order() const {
  const bool is_ordered =
      is_conv() ? anchor->operands.size() == 4 : anchor->is(prim::ordered_matmul);
  return is_ordered ? anchor->operands.back() : Value();
}

Value Gemm::weight_zeros() const {
  return is_conv() && !is_widening(*anchor) && operands.size() == 3 ? operands[2] : Value();
}

bool Gemm::is_conv() const { return anchor->is(prim::conv); }

bool Gemm::has_window() const {
  if (!is_conv()) return false;
  const Window window = Window::of(*anchor);
  const Dims none(window.size.size(), 0);
  return product(window.size) != 1 || window.before != none || window.after != none ||
         channels() % kr() != 0;
}

Dim Gemm::margin(const Dims& pixel) const {
  Dim least = 0;
  for (const Dim& condition : inside(pixel, part(input().shape(), 1, 1 + std::ssize(pixel))))
    least = min(least, condition);
  return least;
}

Dims Gemm::item(loop::Builder& b, const Dim& number) const {
  Dims index;
  for (const Dim& i : unflatten(number, batch)) index.push_back(b.let(i, batch[index.size()]));
  return index;
}

Dims Gemm::position(const Dims& item, const Dim& row) const {
  return join(part(item, 0, anchor.rank() - 1 - std::ssize(m)), unflatten(row, m));
}

Dims Gemm::point(const Dims& item, const Dim& row, const Dim& column) const {
  return join(position(item, row), {group(item) * n + column});
}

Dims Gemm::weight_index(const Dims& item, const Dim& step, const Dim& column) const {
  const Dims along =
      is_conv() ? unflatten(step, anchor->definition->body->extents) : join(item, {step});
  return join(along, {group(item) * n + column});
}

}  // namespace trivet
