// Each step makes a term from one that has at least one axis. It must be valid at every size.
#include <algorithm>

#include "fuzz/grower.h"
#include "ir/primitives/ordering.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/layers.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

Term resized(const Term& x, int64_t axis, const Dim& length) {
  Dims shape = x.value.shape();
  shape[axis] = length;
  return fitted(x, shape);
}

/// With an element to pick along `axis`.
Term not_empty(const Term& x, int64_t axis) {
  const Dim& length = x.value.dim(axis);
  return proves_le(1, length) ? x : resized(x, axis, length + 1);
}

/// `extreme` has minima or maxima of `x` over `lengths`. That of nothing would be out of bounds.
Term bounded(Value extreme, const Term& x, const Dims& lengths) {
  const DType type = extreme.dtype();
  if (type == DType::Bool || proves_le(1, product(lengths))) return x.moved(extreme);
  if (is_integer(type)) return {extreme, 0x1p64};
  const Value limit = ops::scalar_like(extreme, std::ceil(x.bound));
  return {ops::clip(extreme, -limit, limit), std::ceil(x.bound), x.error};
}

}  // namespace

Term Grower::as_image(const Term& x) {
  const Dims missing(std::max<int64_t>(3 - x.value.rank(), 0), 1);
  const Term image = x.moved(ops::reshape(x.value, join(missing, x.value.shape())));
  return resized(image, 1, std::clamp<int64_t>(most(image.value.dim(1)), 1, 32));
}

Term Grower::unary(const Term& given) {
  const Term x = as_number(given);
  switch (random_.between(0, 2)) {
    case 0: return added(-x.value, x, {{}, 0});
    case 1: return x.moved(ops::abs(x.value));
    default: return x.moved(ops::relu(x.value));
  }
}

Term Grower::curve(const Term& given) {
  const Term x = tamed(as_float(given), 20);
  const Value away = ops::abs(x.value) + 1;
  const Value y = random_.pick<Value>({ops::tanh(x.value), ops::erf(x.value), ops::sigmoid(x.value),
                                       ops::exp(-away), ops::reciprocal(away)});
  if (!random_.one_in(4)) return smooth(y, x, 1);
  return smooth(ops::apply(random_.one_in(2) ? Op::Sqrt : Op::Log, {away}), x, 5);
}

Term Grower::binary(const Term& given) {
  Term a = as_number(given);
  Term b = partner(a);
  if (random_.one_in(3)) std::swap(a, b);
  const Op op = random_.pick<Op>({Op::Add, Op::Add, Op::Sub, Op::Mul, Op::Mul, Op::Min, Op::Max});
  const Value y = ops::apply(op, {a.value, b.value});
  if (op == Op::Min || op == Op::Max) return either(y, a, b);
  return op == Op::Mul ? multiplied(y, a, b) : added(y, a, b);
}

/// What the slightest error would upset.
Term Grower::discrete(const Term& given) {
  const Term a = as_number(exact(given));
  const Term b = partner(a);
  if (!b.is_exact()) return given;
  if (random_.one_in(3) && is_float(a.value.dtype())) {
    return a.moved(ops::apply(random_.pick<Op>({Op::Floor, Op::Ceil, Op::Round}), {a.value * 0.5}));
  }
  if (random_.one_in(2) && is_integer(a.value.dtype())) {
    const Op op = random_.pick<Op>({Op::Div, Op::Rem, Op::And, Op::Or, Op::Xor});
    const Value is_zero = ops::equal(b.value, ops::scalar_like(b.value, 0));
    const bool divides = op == Op::Div || op == Op::Rem;
    const Value right = divides ? b.value + ops::cast(is_zero, b.value.dtype()) : b.value;
    return summed(ops::apply(op, {a.value, right}), either({}, a, b), 2);
  }
  const Op op = random_.pick<Op>({Op::Equal, Op::Less, Op::LessEqual});
  const Value test = ops::apply(op, {a.value, b.value});
  if (random_.one_in(3)) return {test, 1};
  const Term other = partner(a);
  return either(ops::select(test, a.value, other.value), a, other);
}

Term Grower::cast(const Term& given) {
  if (!given.is_exact()) return converted(given, random_.one_in(2) ? DType::F32 : DType::F64);
  return converted(given, any_type());
}

Term Grower::reshape(const Term& x) {
  const int64_t axis = axis_of(x.value);
  Dims shape = x.value.shape();
  const int64_t factor = random_.between(1, 4);
  if (shape[axis] % factor == 0 && random_.one_in(2)) {
    shape[axis] = shape[axis] / factor;
    shape.insert(shape.begin() + axis + random_.between(0, 1), factor);
  } else if (axis > 0 && random_.one_in(2)) {
    shape[axis - 1] = shape[axis - 1] * shape[axis];
    shape.erase(shape.begin() + axis);
  } else {
    std::swap(shape[axis], shape[axis_of(x.value)]);
  }
  return x.moved(ops::reshape(x.value, shape));
}

Term Grower::view(const Term& x) {
  const int64_t axis = axis_of(x.value);
  switch (random_.between(0, 5)) {
    case 0: {
      const Dim start = random_.between(0, 2);
      const Dim end = random_.pick<Dim>({max_dim, -1, size()});
      return x.moved(ops::slice_clamped(x.value, axis, start, end, random_.between(1, 3)));
    }
    case 1:
      return x.moved(ops::slice_clamped(x.value, axis, -1, -max_dim, random_.between(-2, -1)));
    case 2: {
      const Value thin = x.value.dim(axis) == 1 ? x.value : ops::unsqueeze(x.value, {axis});
      Dims shape = thin.shape();
      shape[axis] = size();
      return x.moved(ops::broadcast_to(thin, shape));
    }
    default: {
      ops::Axes order = axis_range(0, x.value.rank());
      for (int64_t i = 1; i < std::ssize(order); ++i) {
        std::swap(order[i], order[random_.between(0, i)]);
      }
      return x.moved(ops::transpose(x.value, order));
    }
  }
}

Term Grower::pad(const Term& x) {
  Dims before;
  Dims after;
  for (const Dim& length : x.value.shape()) {
    const bool padded = random_.one_in(2);
    before.emplace_back(padded ? random_.between(proves_le(2, length) ? -1 : 0, 2) : 0);
    after.emplace_back(padded ? random_.between(0, 2) : 0);
  }
  const Term fill = weights(x.value.dtype(), {});
  return either(ops::pad(x.value, before, after, fill.value), x, fill);
}

Term Grower::concat(const Term& x) {
  const int64_t axis = axis_of(x.value);
  Term all = x;
  Values parts{x.value};
  for (int64_t more = random_.between(1, 2); more > 0; --more) {
    const Term other = random_.one_in(4) ? x : partner(x);
    Term whole = other.moved(ops::broadcast_to(other.value, x.value.shape()));
    if (random_.one_in(3)) whole = resized(whole, axis, size());
    parts.insert(random_.one_in(2) ? parts.begin() : parts.end(), whole.value);
    all = either({}, all, whole);
  }
  return all.moved(ops::concat(parts, axis));
}

Term Grower::gather(const Term& given) {
  const int64_t axis = axis_of(given.value);
  const Term x = not_empty(given, axis);
  const Dim& extent = x.value.dim(axis);
  if (random_.one_in(3)) {
    Dims shape = x.value.shape();
    shape[axis] = size();
    return x.moved(ops::gather_elements(x.value, indices(shape, extent), axis));
  }
  const Dims shape = random_.pick<Dims>({{}, {size()}, {size()}, {2, size()}});
  return x.moved(ops::take(x.value, indices(shape, extent), axis));
}

Term Grower::reduce(const Term& given) {
  const Term x = converted(given, compute_type(given.value.dtype()));
  ops::Axes axes{axis_of(x.value)};
  if (const int64_t other = axis_of(x.value); other != axes[0] && random_.one_in(2)) {
    axes.push_back(other);
  }
  const Dims lengths = permute(x.value.shape(), axes);
  const bool is_number = x.value.dtype() != DType::Bool;
  const Op op = is_number && random_.one_in(2) ? Op::Add : random_.pick<Op>({Op::Min, Op::Max});
  const Value reduced = ops::reduce(op, x.value, axes);
  const Term y = op == Op::Add ? summed(reduced, x, most(trivet::product(lengths)))
                               : bounded(reduced, x, lengths);
  if (is_number && random_.one_in(2)) return added(x.value - y.value, x, y);
  return random_.one_in(2) ? y : y.moved(ops::squeeze(y.value, axes));
}

Term Grower::normalise(const Term& given) {
  const Term x = tamed(as_float(given), 20);
  const int64_t axis = axis_of(x.value);
  // Each is two smooth steps, with a sum between them.
  if (random_.one_in(2)) return smooth(ops::softmax(x.value, {axis}), smooth({}, x, x.bound), 1);
  // An epsilon of 1 keeps the slope low where the elements are all alike.
  const Value y = ops::layer_norm(x.value, ops::scalar_like(x.value, 1), {}, axis, 1).result;
  return smooth(y, smooth({}, x, 2 * x.bound), 2 * x.bound);
}

Term Grower::product(const Term& given) {
  const Term a = as_number(given);
  const DType type = a.value.dtype();
  const Dim& depth = a.value.dim(-1);
  Term b;
  if (a.value.rank() > 1 && random_.one_in(4)) {
    b = tamed(a, 20);
    b.value = ops::transpose_matrix(b.value);
  } else if (depth.is_constant() && !random_.one_in(3)) {
    b = weights(type, {depth.value(), number() * random_.between(1, 3)});
  } else {
    const bool batched = a.value.rank() > 2 && random_.one_in(2);
    b = source(type, join(part(a.value.shape(), 0, batched ? -2 : 0), {depth, size()}));
  }
  const Value y = ops::matmul(a.value, b.value);
  return summed(y, multiplied(y, a, b), most(depth));
}

Window Grower::window(const Dims& space) {
  Window made;
  for (const Dim& length : space) {
    const int64_t taps = random_.between(1, space.size() == 1 ? 5 : 3);
    const int64_t dilation = random_.one_in(4) ? 2 : 1;
    const int64_t reach = (taps - 1) * dilation;
    const int64_t padding = proves_le(reach, length) ? random_.between(0, reach) : reach;
    const int64_t before = random_.between(0, padding);
    made.size.emplace_back(taps);
    made.strides.emplace_back(random_.one_in(3) ? random_.between(2, 3) : 1);
    made.dilations.emplace_back(dilation);
    made.before.emplace_back(before);
    made.after.emplace_back(padding - before);
  }
  return made;
}

Term Grower::convolve(const Term& given) {
  const Term x = as_image(as_number(given));
  const int64_t channels = x.value.dim(1).value();
  const int64_t groups = random_.pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
  const Window taps = window(part(x.value.shape(), 2));
  const int64_t each = groups == channels ? random_.between(1, 2) : std::max<int64_t>(number(), 1);
  const Dims shape = join({groups * each, channels / groups}, taps.size);
  const DType type = x.value.dtype();
  const Term w = random_.one_in(5) ? source(type, shape) : weights(type, shape_at(shape, {}));
  const Value y = ops::convolution(x.value, w.value, {}, taps, groups);
  const Term sums = summed(y, multiplied(y, x, w), most(trivet::product(part(shape, 1))));
  if (random_.one_in(2)) return sums;
  // A scale and a shift for each channel, as a batch norm leaves them.
  const Ints per_channel = shape_at(join({shape[0]}, Dims(taps.size.size(), 1)), {});
  const Term scale = weights(type, per_channel);
  const Term shift = weights(type, per_channel);
  const Term scaled = multiplied(y * scale.value, sums, scale);
  return added(scaled.value + shift.value, scaled, shift);
}

Term Grower::pool(const Term& given) {
  const Term x = as_image(as_number(given));
  if (random_.one_in(2)) {
    const Window taps = window(part(x.value.shape(), 1, -1));
    return summed(ops::pool(Op::Add, x.value, taps), x, most(trivet::product(taps.size)));
  }
  const Window taps = window(part(x.value.shape(), 2));
  const auto rounding = random_.one_in(3) ? ops::Rounding::Up : ops::Rounding::Down;
  // A dilated window can miss every element.
  const bool is_dense = trivet::product(taps.dilations) == 1;
  return bounded(ops::max_pool(x.value, taps, rounding), x,
                 is_dense ? part(x.value.shape(), 2) : Dims{0});
}

Term Grower::order(const Term& given) {
  Term x = as_number(exact(given));
  const int64_t axis = axis_of(x.value);
  const Dim length = x.value.dim(axis);
  const Op op = random_.pick<Op>({Op::Add, Op::Add, Op::Min, Op::Max});
  if (random_.one_in(3)) return summed(ops::scan(op, x.value, axis), x, most(length));
  if (random_.one_in(2)) {
    const auto order = random_.one_in(2) ? ops::Order::Ascending : ops::Order::Descending;
    const Dim count = random_.one_in(2) ? length : min(length, 2);
    const Value places = ops::argsort(x.value, axis, order, count);
    if (random_.one_in(2)) return x.moved(ops::gather_elements(x.value, places, axis));
    return {places, static_cast<double>(most(length))};
  }
  x = not_empty(x, axis);
  Dims shape = x.value.shape();
  shape[axis] = size();
  const Term updates = source(x.value.dtype(), shape);
  const Value at = indices(shape, x.value.dim(axis));
  const Value y = ops::scatter(x.value, at, updates.value, axis,
                               random_.one_in(2) ? std::optional(op) : std::nullopt);
  return added(y, x, summed(y, updates, most(shape[axis])));
}

}  // namespace trivet::test
