// Steps that are decided while the model runs. Regions hand on only small, exact terms, so that
// what is known of a loop's state holds in every iteration.
#include <algorithm>

#include "fuzz/grower.h"
#include "ops/math/math.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

/// What `latest_as` gives lies within this.
constexpr double small = 2 * largest_element;

constexpr int64_t most_iterations = 3;

/// How many elements are positive. It depends on all of them.
Value count_positive(Value x) {
  const Value all = ops::reshape(ops::cast(x, DType::F32), {product(x.shape())});
  const Value positive = ops::cast(ops::less(ops::scalar_like(all, 0), all), DType::I64);
  return ops::reshape(ops::sum(positive, {0}), {});
}

/// A number in [0, limit) that depends on `x`.
Value digest(Value x, const Dim& limit) {
  const Value count = count_positive(x);
  return ops::apply(Op::Rem, {count, ops::dim_like(count, limit)});
}

/// Notes how large the sizes of `x` get, where a branch, a loop or a read has made them up.
void note_sizes(Value x, const Ints& limits, Bindings& largest) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Atom* atom = x.dim(axis).atom();
    if (atom == nullptr || atom->kind != Atom::Kind::Symbol || atom->is_abbreviation()) continue;
    const auto is_it = [&](const auto& binding) { return binding.first == x.dim(axis); };
    if (std::ranges::none_of(largest, is_it)) largest.emplace_back(x.dim(axis), limits[axis]);
  }
}

Ints limits_of(const Dims& shape, const Bindings& largest) {
  Ints limits;
  for (const Dim& size : shape) limits.push_back(evaluate(size, largest));
  return limits;
}

}  // namespace

Value Grower::condition() { return ops::cast(digest(exact(terms_.back()).value, 2), DType::Bool); }

Term Grower::cut_by_data(const Term& x) {
  const int64_t axis = axis_of(x.value);
  const Dim& length = x.value.dim(axis);
  const Dim count = ops::read_size(digest(exact(x).value, length + 1));
  const Value y = ops::narrow(x.value, axis, random_.one_in(2) ? 0 : length - count, count);
  note_sizes(y, limits_of(x.value.shape(), largest_), largest_);
  return x.moved(y);
}

Term Grower::branch(const Term& given) {
  const DType type = given.value.dtype();
  const Dims& shape = given.value.shape();
  Dims longer = shape;
  longer.back() = longer.back() + random_.between(0, 1);
  const auto body = [&](const Dims& result) {
    return [&, seed = random_.between(0, max_dim)](ops::Region& region) -> Values {
      Grower inner(*this, region, seed);
      inner.grow(inner.random_.between(0, 3));
      return {inner.latest_as(type, result).value};
    };
  };
  const Value y = ops::branch(condition(), body(shape), body(longer))[0];
  note_sizes(y, limits_of(longer, largest_), largest_);
  return {y, small};
}

Term Grower::loop(const Term& given) {
  const DType type = given.value.dtype();
  const Dims& shape = given.value.shape();
  const Dim growth = random_.one_in(3) ? 1 : 0;  // Of the state's first axis, in each iteration.
  Ints limits = limits_of(shape, largest_);
  limits[0] += most_iterations * growth.value();
  const uint64_t seed = random_.between(0, max_dim);
  const auto body = [&](ops::Region& region, const Dim& number, const Values& state) {
    note_sizes(state[0], limits, largest_);
    Grower inner(*this, region, seed);
    const Term before = inner.as_number({state[0], small});
    const Term now{ops::dim_like(before.value, number), most_iterations};
    inner.terms_.push_back(added(before.value + now.value, before, now));
    inner.grow(inner.random_.between(0, 3));
    const Dims grown = join({state[0].dim(0) + growth}, part(shape, 1));
    ops::Iteration next{{inner.latest_as(type, grown).value}};
    // A row that is also the state, or the state before, must outlive it.
    const Value row = inner.random_.pick<Value>({state[0], next.state[0]});
    next.rows = {fitted({row, small}, shape).value};
    if (inner.random_.one_in(3)) next.again = inner.condition();
    return next;
  };
  const Dim count = random_.one_in(2) ? min(size(), most_iterations) : random_.between(0, 3);
  const Values results = ops::loop(graph_, count, {latest_as(type, shape).value}, body);
  note_sizes(results[0], limits, largest_);
  note_sizes(results[1], limits_of(join({most_iterations}, shape), largest_), largest_);
  if (random_.one_in(2)) terms_.push_back({results[0], small});
  return {random_.pick(results), small};
}

}  // namespace trivet::test
