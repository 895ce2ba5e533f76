#include "backend/cpu/passes/recode.h"

#include <algorithm>

#include "ir/reference/known.h"

namespace trivet::cpu {

int64_t code_shift(DType from, DType to) {
  if (from == to || size_of(to) > 1) return 0;
  return to == DType::U8 ? 128 : -128;
}

Value recoded(Value codes, DType to) {
  // Before a reshape, the work can join the kernel that makes the codes.
  if (codes->is(prim::reshape)) return ops::reshape(recoded(codes->operands[0], to), codes.shape());
  if (code_shift(codes.dtype(), to) == 0) return ops::cast(codes, to);
  const Value sign = ops::scalar_like(codes, codes.dtype() == DType::U8 ? 128 : -128);
  return ops::bitcast(ops::apply(Op::Xor, {codes, sign}), to);
}

Constant recoded(const Constant& codes, DType to, int64_t shift, int64_t depth) {
  if (to == codes.dtype() && depth == codes.shape()[0]) return codes;
  const int64_t size = depth * codes.shape()[1];
  return {to, {depth, codes.shape()[1]}, [codes, shift, size](std::byte* memory) {
            codes.write(memory);
            const std::span all(reinterpret_cast<uint8_t*>(memory), size);
            const auto step = static_cast<uint8_t>(shift);
            for (uint8_t& code : all.first(codes.size())) code += step;
            std::ranges::fill(all.subspan(codes.size()), 0);
          }};
}

Value padded(Value x, int64_t axis, const Dim& length, double fill) {
  Dims after(x.rank(), 0);
  after.end()[axis] = length - x.dim(axis);
  return ops::pad(x, Dims(x.rank(), 0), after, ops::scalar_like(x, fill));
}

Tensor column_sums(const Tensor& codes) {
  const int64_t columns = codes.shape()[1];
  Tensor result(DType::I32, {1, columns});
  const std::span sums = result.values<uint32_t>();  // They may wrap, as the products do.
  std::ranges::fill(sums, 0);
  for (int64_t k = 0; k < codes.shape()[0]; ++k) {
    const std::span row = codes.values<int8_t>().subspan(k * columns, columns);
    for (int64_t n = 0; n < columns; ++n) sums[n] += row[n];
  }
  return result;
}

Value in_epilogue(Value like, Values parameters, const std::function<Value(const Values&)>& term) {
  if (const std::optional<Tensor> known = ops::known_value(term(parameters)))
    return ops::constant(like.graph(), *known);
  for (Value& x : parameters) x = ops::broadcast_to(x, like.shape());
  return term(parameters);
}

Value shifted_zero(Value zero, DType type) {
  const int64_t shift = code_shift(zero.dtype(), type);
  const Value wide = ops::cast(zero, DType::I32);
  return shift == 0 ? wide : wide + static_cast<double>(shift);
}

}  // namespace trivet::cpu
