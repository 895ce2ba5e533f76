#include "ops/math/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "format/random_key.h"
#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

Value word(Graph& graph, uint64_t bits) {
  return scalar(graph, make_integer(DType::U64, static_cast<int64_t>(bits)));
}

Value shifted_right(Value x, int count) {
  return apply(Op::ShiftRight, {x, scalar_like(x, count)});
}

/// SplitMix64's hash, in which each bit of `x` flips about half the bits of the result.
Value mix(Value x) {
  const auto fold = [](Value y, int count) { return apply(Op::Xor, {y, shifted_right(y, count)}); };
  x = fold(x, 30) * word(x.graph(), 0xBF58476D1CE4E5B9);
  x = fold(x, 27) * word(x.graph(), 0x94D049BB133111EB);
  return fold(x, 31);
}

Value random_bits(Graph& graph, const Dims& shape, const Seed& seed) {
  const Value position = cast(reshape(iota(graph, product(shape)), shape), DType::U64);
  const Value golden_ratio = word(graph, 0x9E3779B97F4A7C15);
  Value key = mix(word(graph, seed.number) + golden_ratio);
  const auto field = [&](int64_t i) { return reshape(narrow(seed.key, 0, i, 1), {}); };
  if (!seed.is_fixed) key = mix(key + field(0));
  key = mix(key + field(1));
  for (const Dim& part : seed.place) key = mix(key + dim_like(key, part));
  return mix(position * golden_ratio + key);
}

}  // namespace

Value random_key(Graph& graph) {
  const auto found = std::ranges::find(graph.inputs(), random_key_name, &NamedValue::name);
  if (found != graph.inputs().end()) return found->value;
  return graph.input(std::string(random_key_name), {DType::U64, {2}});
}

Value random_uniform(Graph& graph, const TensorType& type, const Seed& seed) {
  require(type.dtype == DType::F32 || type.dtype == DType::F64, "{} does not hold floats", type);
  const bool narrow = type.dtype == DType::F32;
  const int digits = narrow ? 24 : 53;
  const Value steps = shifted_right(random_bits(graph, type.shape, seed), 64 - digits);
  // Few instruction sets convert vectors of 64-bit integers.
  return cast(narrow ? cast(steps, DType::I32) : steps, type.dtype) * std::ldexp(1, -digits);
}

// By the Box-Muller transform.
Value random_normal(Graph& graph, const TensorType& type, const Seed& seed) {
  const Value radius = sqrt(log(-random_uniform(graph, type, seed) + 1) * -2);
  Seed other = seed;
  other.number = ~seed.number;
  return radius * cos(random_uniform(graph, type, other) * (2 * std::numbers::pi));
}

Value bernoulli(Value probabilities, const Seed& seed) {
  const Value chance = upcast(probabilities);
  return less(random_uniform(chance.graph(), chance.type(), seed), chance);
}

Value multinomial(Value logits, const Dim& count, const Seed& seed) {
  require(logits.rank() == 2, "the input must be [batch, classes], but is {}", logits.type());
  logits.graph().check({logits.dim(1) - 1, "there are no classes to draw from"});
  const Value x = unsqueeze(upcast(logits), {1});
  const Value ends = scan(Op::Add, exp(x - reduce(Op::Max, x, {2})), 2);
  const Value draws = random_uniform(x.graph(), {x.dtype(), {x.dim(0), count, 1}}, seed);
  const Value passed = apply(Op::LessEqual, {ends, draws * reduce(Op::Max, ends, {2})});
  return squeeze(sum(cast(passed, DType::I64), {2}), {2});
}

}  // namespace trivet::ops
