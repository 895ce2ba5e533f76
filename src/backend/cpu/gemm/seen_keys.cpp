#include "backend/cpu/gemm/seen_keys.h"

#include "backend/evaluator.h"

namespace trivet::cpu {

bool SeenKeys::has_limits(Value attention) {
  const auto& form = attention->as<attr::Attention>();
  return form.before || form.after || attention->operands.size() > 2;
}

SeenKeys::SeenKeys(KernelBuilder& b, Value attention, const Dims& sequence)
    : b_(b), form_(attention->as<attr::Attention>()), length_(attention->operands[0].dim(-1)) {
  if (attention->operands.size() == 2) return;
  const auto read = [&](int operand, const Dim& least, const Dim& most) {
    const loop::Value x = Evaluator(b, {}).value(attention->operands[operand], sequence);
    const loop::Value clamped =
        b.apply(Op::Min, {b.apply(Op::Max, {x, b.index(least)}), b.index(most)});
    return b.bind(b.apply(Op::Sub, {clamped, b.index(least)}), most - least + 1) + least;
  };
  start_ = read(2, -4 * max_dim, 4 * max_dim);
  length_ = read(3, 0, length_);
}

Dim SeenKeys::begin(const Dim& query) const {
  return form_.before ? max(min(start_ + query - *form_.before, length_), 0) : 0;
}

Dim SeenKeys::end(const Dim& query) const {
  return form_.after ? max(min(start_ + query + *form_.after + 1, length_), 0) : length_;
}

loop::Value SeenKeys::hide(const loop::Value& scores, const Dim& query, const Dim& first) const {
  const int lanes = scores.type.lanes;
  // In 32 bits, the lanes' numbers fill one register for each of the scores'.
  const auto narrow = [&](const Dim& d) { return b_.convert(b_.index(d), DType::I32); };
  const auto is_before = [&](const Dim& key) {
    return b_.apply(Op::Less, {narrow(b_.lane(lanes)), narrow(max(min(key - first, lanes), 0))});
  };
  const loop::Value never = b_.constant(identity(Op::Max, DType::F32));
  loop::Value x = scores;
  if (form_.before) x = b_.apply(Op::Select, {is_before(begin(query)), never, x});
  if (form_.after) x = b_.apply(Op::Select, {is_before(end(query)), x, never});
  return x;
}

}  // namespace trivet::cpu
