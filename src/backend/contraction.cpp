#include "backend/contraction.h"

#include "ir/expr/shape.h"

namespace trivet {

Contraction::Contraction(Value anchor)
    : anchor(anchor), columns(anchor.size(-1)), depth(product(anchor->definition->body->extents)) {
  if (is_conv()) {
    batch = {anchor.size(0), anchor->list("groups")[0]};
    rows = part(anchor.shape(), 1, -1);
    columns = columns / batch[1];
    winograd = winograd_axes(anchor->attributes);
    for (size_t i = 0; i < winograd.size(); ++i) {
      const Dim& dilation = anchor->list("dilations")[i];
      rows[i] = ceil_div(rows[i], winograd[i].outputs * dilation) * dilation;
      points *= winograd[i].points();
      depth = depth / winograd[i].taps * winograd[i].points();
    }
    return;
  }
  const bool shared = is_packed() || weights().rank() == 2;
  batch = part(anchor.shape(), 0, shared ? 0 : -2);
  rows = part(anchor.shape(), std::ssize(batch), -1);
}

void Contraction::join_images() {
  rows = join({batch[0]}, rows);
  batch[0] = 1;
}

bool Contraction::is_conv() const { return anchor->is(prim::conv); }

bool Contraction::has_window() const {
  if (!is_conv()) return false;
  const Window window = Window::of(*anchor);
  const Dims none(window.size.size(), 0);
  return product(window.size) != 1 || window.before != none || window.after != none;
}

Dim Contraction::margin(const Dims& pixel) const {
  Dim least = 0;
  for (const Dim& condition : inside(pixel, part(input().shape(), 1, 1 + std::ssize(pixel))))
    least = min(least, condition);
  return least;
}

Dims Contraction::item(loop::Builder& b, const Dim& number) const {
  Dims index;
  for (const Dim& i : unflatten(number, batch)) index.push_back(b.let(i, batch[index.size()]));
  return index;
}

Dims Contraction::position(const Dims& item, const Dim& row) const {
  return join(part(item, 0, anchor.rank() - 1 - std::ssize(rows)), unflatten(row, rows));
}

Dims Contraction::point(const Dims& item, const Dim& row, const Dim& column) const {
  return join(position(item, row), {group(item) * columns + column});
}

Dims Contraction::weight_index(const Dims& item, const Dim& k, const Dim& column) const {
  const Dims along = is_conv() ? unflatten(k, anchor->definition->body->extents) : join(item, {k});
  return join(along, {group(item) * columns + column});
}

}  // namespace trivet
