#include "passes/canonicalize/rounded_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/primitives/builder.h"
#include "ir/reference/known.h"
#include "passes/analysis/lazy_constants.h"

namespace trivet {
namespace {

/// A zero point, the rounding and a scale, and perhaps those of a batch norm before them.
constexpr int most_steps = 6;

std::optional<Constant> evaluated(Value x, int steps_left) {
  if (x.dtype() != DType::F32 || steps_left == 0) return std::nullopt;
  const std::optional<Op> op = elementwise_op(*x);
  const bool has_parameter =
      (op == Op::Add || op == Op::Mul || op == Op::Div) && x->operands[1]->is(prim::broadcast);
  if (op != Op::Round && !has_parameter) return as_constant(x);
  const std::optional<Constant> before = evaluated(x->operands[0], steps_left - 1);
  if (!before) return std::nullopt;
  if (has_parameter) {
    const std::optional<Tensor> parameter = ops::known_value(x->operands[1]->operands[0]);
    return parameter ? std::optional(before->combined(*op, Constant(*parameter))) : std::nullopt;
  }
  return Constant(DType::F32, before->shape(), [all = *before](std::byte* to) {
    all.write(to);
    for (float& each : std::span(reinterpret_cast<float*>(to), all.size())) each = std::rint(each);
  });
}

template <class Code>
void saturate(const Tensor& whole, std::span<Code> codes) {
  using Limits = std::numeric_limits<Code>;
  std::ranges::transform(whole.values<float>(), codes.begin(), [](float x) {
    return static_cast<Code>(std::isnan(x) ? 0
                                           : std::clamp<float>(x, Limits::min(), Limits::max()));
  });
}

}  // namespace

Value with_rounding_done(Value codes) {
  const DType type = codes.dtype();
  if ((type != DType::I8 && type != DType::U8) || !codes->is(prim::cast(type))) return codes;
  const std::optional<Constant> whole = evaluated(codes->operands[0], most_steps);
  if (!whole) return codes;
  const Tensor result(type, whole->shape());
  type == DType::I8 ? saturate(whole->load(), result.values<int8_t>())
                    : saturate(whole->load(), result.values<uint8_t>());
  return ops::constant(codes.graph(), result);
}

}  // namespace trivet
