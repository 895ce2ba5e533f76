#include "backend/cuda/codegen/intrinsics.h"

#include <numbers>

namespace trivet::cuda {

using loop::Builder;
using loop::Type;
using loop::Value;

void barrier(Builder& b) { b.call("barrier", {}); }
void warp_barrier(Builder& b) { b.call("warp_barrier", {}); }

Value shuffle_xor(Builder& b, const Value& x, int mask) {
  if (x.type.lanes == 1) return b.call("shuffle_xor", {x, b.index(mask)}, x.type);
  Value result = x;
  for (int i = 0; i < x.type.lanes; ++i)
    result = b.insert(result, i, shuffle_xor(b, b.extract(x, i), mask));
  return result;
}

Value fold_threads(Builder& b, Op op, Value x, int threads, int stride) {
  for (int mask = threads / 2; mask >= 1; mask /= 2)
    x = b.apply(op, {x, shuffle_xor(b, x, mask * stride)});
  return x;
}

Value rough_exp(Builder& b, const Value& x) {
  return b.call("rough_exp2", {b.apply(Op::Mul, {x, b.constant_like(x, std::numbers::log2e)})},
                x.type);
}

Value greater_of(Builder& b, const Value& x, const Value& y) {
  return b.call("greater_of", {x, y}, x.type);
}

Value times_ratio(Builder& b, const Value& x, const Value& p, const Value& q) {
  const Value reciprocal = b.call("rough_reciprocal", {q}, q.type);
  const Value rough = b.apply(Op::Mul, {p, reciprocal});
  const Value rest = b.mul_add(b.apply(Op::Neg, {q}), rough, p);
  return b.apply(Op::Mul, {x, b.mul_add(rest, reciprocal, rough)});
}

Value load_matrices(Builder& b, const Value& row, int count, bool transposed) {
  return b.call(fmt::format("load_matrices<{}, {}>", count, transposed), {row},
                Type{DType::U32, count});
}

Value multiply_matrices(Builder& b, DType half, const Value& rows, const Value& columns,
                        const Value& sums) {
  return b.call(fmt::format("multiply_{}", half), {rows, columns, sums}, sums.type);
}

Value start_product(Builder& b, const Value& rows, const Value& columns, const Value& sums) {
  b.mark_architecture_specific();
  return b.call("start_product", {rows, columns, sums}, sums.type);
}

Value multiply_square(Builder& b, const Value& rows, const Value& square, bool transposed,
                      const Value& sums) {
  b.mark_architecture_specific();
  return b.call(fmt::format("multiply_square<{}>", transposed), {rows, square, sums}, sums.type);
}

void await_products(Builder& b, int pending) {
  b.call(fmt::format("await_products<{}>", pending), {});
}
Value pin(Builder& b, const Value& sums) { return b.call("pin", {sums}, sums.type); }
void show_to_products(Builder& b) { b.call("show_to_products", {}); }

void start_copy(Builder& b, const Value& to, const Value& from, int bytes, const Value& valid) {
  b.call(fmt::format("start_copy<{}>", bytes),
         {to, from, valid ? valid : b.constant(make_integer(DType::Bool, 1))});
}

void commit_copies(Builder& b) { b.call("commit_copies", {}); }
void await_copies(Builder& b, int pending) { b.call(fmt::format("await_copies<{}>", pending), {}); }

Value counters(Builder& b) { return b.call("context.get_counters", {}, Type{DType::U32, 1, true}); }

Dim next_weight_bytes(Builder& b) {
  return b.bind(b.call("context.get_next_weight_bytes", {}, Type{DType::I64}), max_dim);
}

void prefetch_together(Builder& b, const Value& start, const Dim& bytes) {
  b.call("prefetch_together", {start, b.index(bytes)});
}

Value arrive(Builder& b, const Value& counter, const Dim& count) {
  return b.call("arrive", {counter, b.index(count)}, Type{DType::U32});
}

Value load_fresh(Builder& b, const Value& pointer, int lanes) {
  return b.call(fmt::format("load_fresh<{}>", lanes), {pointer}, Type{DType::F32, lanes});
}

void await_earlier_kernels(Builder& b) { b.call("await_earlier_kernels", {}); }
void admit_next_kernel(Builder& b) { b.call("admit_next_kernel", {}); }

}  // namespace trivet::cuda
