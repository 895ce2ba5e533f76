#include "backend/sort_key.h"

#include "backend/evaluator.h"
#include "ir/primitives/attributes.h"

namespace trivet {
namespace {

/// An int64 that sorts as `x` does.
loop::Value ascending_key(loop::Builder& b, const loop::Value& x) {
  const DType type = x.type.element;
  if (!is_float(type)) {
    const loop::Value wide = b.convert(x, DType::I64);
    if (type != DType::U64) return wide;
    return b.apply(Op::Xor, {wide, b.constant(identity(Op::Max, DType::I64))});
  }
  const DType integer = type == DType::F32 ? DType::I32 : DType::I64;
  const loop::Value bits = b.bitcast(x, integer);
  const loop::Value largest = b.constant(identity(Op::Min, integer));
  const loop::Value magnitude = b.apply(Op::And, {bits, largest});
  const loop::Value negative = b.apply(Op::Less, {bits, b.constant_like(bits, 0)});
  const loop::Value key = b.apply(Op::Select, {negative, b.apply(Op::Neg, {magnitude}), magnitude});
  return b.convert(b.apply(Op::Select, {b.apply(Op::Equal, {x, x}), key, largest}), DType::I64);
}

}  // namespace

loop::Value sort_key(KernelBuilder& b, Value anchor, const Dims& index) {
  const loop::Value key = ascending_key(b, Evaluator(b, {}).value(anchor->operands[0], index));
  return anchor->as<attr::Sort>().descending ? b.apply(Op::Not, {key}) : key;
}

}  // namespace trivet
