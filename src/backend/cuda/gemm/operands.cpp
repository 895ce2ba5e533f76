#include "backend/cuda/gemm/operands.h"

#include <algorithm>

#include "backend/cuda/codegen/intrinsics.h"
#include "ir/expr/shape.h"

namespace trivet::cuda {

bool has_tensor_cores(const Gpu& gpu, DType type) {
  return type == DType::F16 || (type == DType::BF16 && gpu.capability >= 80);
}

bool may_fail(const Graph& body) {
  return std::ranges::any_of(body.nodes(), [](const Node& node) {
    return node.is(prim::gather) ||
           (node.role == Role::Elementwise && node.definition->body->divides_integers());
  });
}

GpuGemm::GpuGemm(Value anchor) : Gemm(anchor) {
  if (is_conv()) join_images();
}

Operand GpuGemm::left(const Dims& item) const {
  const auto element = [this, item](const Dim& row, const Dim& step) -> Element {
    const Dims place = position(item, row);
    if (!is_conv()) return {join(place, {step})};
    const Dims& extents = anchor->definition->body->extents;
    const Dims along = unflatten(step, extents);
    const Dims at = Window::of(*anchor).coordinates(part(place, 1), part(along, 0, -1));
    return {join(join({place[0]}, at), {group(item) * extents.back() + along.back()}),
            has_window() ? inside(at, part(input().shape(), 1, -1)) : Dims{}};
  };
  return {.value = input(), .lines = product(m), .depth = k, .element = element};
}

Operand GpuGemm::right(const Dims& item) const {
  if (!is_packed()) {
    const auto element = [this, item](const Dim& column, const Dim& step) {
      return Element{weight_index(item, step, column)};
    };
    return {.value = weights(), .lines = n, .depth = k, .element = element};
  }
  const Dim& width = weights().dim(-1);
  const auto element = [this, item, width](const Dim& column, const Dim& step) {
    const Dims along = part(weight_index(item, step, 0), 0, -1);
    return Element{join(join({group(item), column / width}, along), {column % width})};
  };
  return {weights(), weights().dim(1) * width, k, width.offset(), element};
}

bool GpuGemm::suits_tensor_cores(const Gpu& gpu) const {
  return input().dtype() == weights().dtype() && has_tensor_cores(gpu, input().dtype());
}

bool GpuGemm::has_ragged_rows() const {
  const auto element = static_cast<int64_t>(size_of(input().dtype()));
  return anchor->definition->body->extents.back() * element % (widest_access / 2) != 0;
}

int GpuGemm::element_bytes() const {
  return static_cast<int>(std::max(size_of(input().dtype()), size_of(weights().dtype())));
}

}  // namespace trivet::cuda
