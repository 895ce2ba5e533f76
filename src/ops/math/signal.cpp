// A short transform is a matrix product, and a long one is made of short ones. Within this file,
// signals are [rows, 1 or 2, length]: with the parts apart, vectors run along the length.
#include "ops/math/signal.h"

#include <algorithm>
#include <bit>
#include <numbers>

#include "ops/control/control.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/shaping.h"

namespace trivet::ops {
namespace {

/// The matrix for this length is 64 by 64, the largest that folds to a constant and is packed.
constexpr int64_t max_radix = 32;

/// The sign of the exponent.
enum class Direction : int8_t { Forward = -1, Inverse = 1 };

using Transform = std::function<Value(Value, Direction)>;

/// cos(2 pi steps / period). The angle is reduced in integers, so long transforms lose nothing by
/// it, and the zeros are exact.
Value cosine(Value steps, const Dim& period, DType type) {
  const Value whole = dim_like(steps, period);
  const Value from_zero = abs(apply(Op::Rem, {abs(steps), whole}) * 4 - whole * 2) - whole;
  const Value quarters = cast(from_zero, DType::F64) / cast(whole, DType::F64);
  return sin(cast(quarters * (std::numbers::pi / 2), type));
}

/// The column {0, 1}, which tells the real part from the imaginary.
Value part_number(Graph& graph) { return reshape(iota(graph, 2), {2, 1}); }

/// e^(2 pi i steps / period), or its conjugate. The parts lie along the last axis but one.
Value phasor(Value steps, const Dim& period, Direction direction, DType type) {
  const Value lag = part_number(steps.graph()) * dim_like(steps, period);
  return cosine(steps * (4 * static_cast<int>(direction)) - lag, period * 4, type);
}

/// e^(2 pi i j k / period), or its conjugate, as [j, 2, k].
Value roots_of_unity(Value like, const Dim& rows, const Dim& columns, const Dim& period,
                     Direction direction) {
  Graph& graph = like.graph();
  const Value steps = reshape(iota(graph, rows), {rows, 1, 1}) * iota(graph, columns);
  return phasor(steps, period, direction, like.dtype());
}

Value times_i(Value z) { return reverse(z, -2) * cast(part_number(z.graph()) * 2 - 1, z.dtype()); }

/// `a` may be real.
Value multiply(Value a, Value b) {
  if (a.dim(-2) == 1) return a * b;
  return narrow(a, -2, 0, 1) * b + narrow(a, -2, 1, 1) * times_i(b);
}

/// Cut or padded with zeros along the last axis.
Value resized(Value x, const Dim& length) {
  if (length == x.dim(2)) return x;
  return pad(x, {0, 0, 0}, {0, 0, length - x.dim(2)}, scalar_like(x, 0));
}

Value by_matrix(Value x, Direction direction) {
  const Dim n = x.dim(2);
  Value basis = roots_of_unity(x, n, n, n, direction);
  if (x.dim(1) == 2) basis = concat({basis, times_i(basis)}, 0);
  const Value sums =
      matmul(reshape(x, {x.dim(0), x.dim(1) * n}), reshape(basis, {x.dim(1) * n, 2 * n}));
  return reshape(sums, {x.dim(0), 2, n});
}

/// Cooley and Tukey's: transforms down the columns of a p by q matrix, and then along its rows.
Value by_factors(Value x, Direction direction, const Dim& p, const Dim& q, const Transform& inner) {
  const Dim rows = x.dim(0);
  const auto along_last = [&](Value y) {
    const Value done = inner(reshape(y, {rows * y.dim(1), y.dim(2), y.dim(3)}), direction);
    return reshape(done, {rows, y.dim(1), 2, y.dim(3)});
  };
  const Value columns = along_last(transpose(reshape(x, {rows, x.dim(1), p, q}), {0, 3, 1, 2}));
  const Value turned = multiply(columns, roots_of_unity(x, q, p, p * q, direction));
  const Value both = along_last(transpose(turned, {0, 3, 2, 1}));
  return reshape(transpose(both, {0, 2, 3, 1}), {rows, 2, p * q});
}

/// Bluestein's: since 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution, and
/// `inner` can do that at any `room` of at least twice the length.
Value by_convolution(Value x, Direction direction, const Dim& room, const Transform& inner) {
  const Dim n = x.dim(2);
  const Value j = iota(x.graph(), n);
  const Value chirp = phasor(j * j, 2 * n, direction, x.dtype());
  const Value m = iota(x.graph(), room);
  const Value lag = minimum(m, dim_like(m, room) - m);
  const Value filter = reshape(phasor(-(lag * lag), 2 * n, direction, x.dtype()), {1, 2, room});
  const Value spectrum = multiply(inner(resized(multiply(x, chirp), room), Direction::Forward),
                                  inner(filter, Direction::Forward));
  return multiply(resized(inner(spectrum, Direction::Inverse), n), chirp) / dim_like(x, room);
}

Value of_symbolic_length(Value x, Direction direction) {
  const Dim least = 2 * x.dim(2);
  // Two tangents to the square root, which keep the factors close for lengths up to millions.
  const Dim p = min(least / 32 + 8, least / 1024 + 256);
  const Dim q = least / p + 1;
  return by_convolution(x, direction, p * q, [&](Value y, Direction way) {
    return by_factors(y, way, p, q, by_matrix);
  });
}

Value fourier(Value x, Direction direction) {
  if (!x.dim(2).is_constant()) return of_symbolic_length(x, direction);
  const int64_t n = x.dim(2).value();
  if (n <= max_radix) return by_matrix(x, direction);
  for (int64_t p = max_radix; p > 1; --p) {
    if (n % p == 0 && p * p <= n) return by_factors(x, direction, p, n / p, fourier);
  }
  const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n)));
  return by_convolution(x, direction, room, fourier);
}

/// The transform of `x`, cut or padded to `length`. A symbolic length needs the VM.
Value transform(Value x, const Dim& length, Direction direction) {
  x = resized(x, length);
  // One small product can afford float64, in which what should cancel does.
  const auto if_short = [&](Region& region) -> Values {
    return {cast(by_matrix(cast(region.capture(x), DType::F64), direction), x.dtype())};
  };
  const auto if_long = [&](Region& region) -> Values {
    return {fourier(region.capture(x), direction)};
  };
  const Value is_short = cast(sizes(x.graph(), {max(max_radix + 1 - length, 0)}, {}), DType::Bool);
  return branch(is_short, if_short, if_long)[0];
}

Value forward(Value x, const Dim& length) { return transform(x, length, Direction::Forward); }

Value inverse(Value x, const Dim& length) {
  return transform(x, length, Direction::Inverse) / dim_like(x, length);
}

/// Applies `work` to a signal in the caller's layout.
Value along(Value x, int64_t axis, const Dim& length, const std::function<Value(Value)>& work) {
  require(is_float(x.dtype()) && x.rank() >= 2 && (x.dim(-1) == 1 || x.dim(-1) == 2),
          "a signal holds floats, and its last axis has size 1 or 2, but this is {}", x.type());
  axis = checked_axis(axis, x.rank());
  require(axis < x.rank() - 1, "the last axis holds the parts of a number, and has no transform");
  x.graph().check({length - 1, "a transform cannot have a length of {}", {length}});
  Axes order = axis_range(0, x.rank());
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const Value moved = transpose(x, order);
  const Dims batch = part(moved.shape(), 0, -2);
  const Value y = work(upcast(reshape(moved, {product(batch), x.dim(-1), x.dim(axis)})));
  return transpose(reshape(cast(y, x.dtype()), join(batch, part(y.shape(), 1))),
                   inverse_order(order));
}

}  // namespace

Value dft(Value x, int64_t axis, const Dim& length) {
  return along(x, axis, length, [&](Value y) { return forward(y, length); });
}

Value inverse_dft(Value x, int64_t axis, const Dim& length) {
  return along(x, axis, length, [&](Value y) { return inverse(y, length); });
}

Value real_dft(Value x, int64_t axis, const Dim& length) {
  return along(x, axis, length, [&](Value y) {
    require(y.dim(1) == 1, "a one-sided transform needs a real signal, but this is {}", x.type());
    return resized(forward(y, length), length / 2 + 1);
  });
}

Value inverse_real_dft(Value x, int64_t axis, const Dim& length) {
  return along(x, axis, length, [&](Value y) {
    const Value half = resized(y, length / 2 + 1);
    // A frequency also stands for its mirror image, unless it is its own.
    const Value k = iota(y.graph(), half.dim(2));
    const Value is_paired = cast(apply(Op::Rem, {k * 2, dim_like(k, length)}), DType::Bool);
    return narrow(inverse(select(is_paired, half * 2, half), length), 1, 0, 1);
  });
}

Value frames(Value signal, const Dim& length, const Dim& step) {
  Graph& graph = signal.graph();
  const Dim spare = signal.dim(1) - length;
  graph.check({min(step, length) - 1,
               "frames cannot have a length of {} and a step of {}",
               {length, step}});
  graph.check({spare, "a frame of {} does not fit a signal of {}", {length, signal.dim(1)}});
  const Dim count = max(spare, 0) / max(step, 1) + 1;
  const Value frame = reshape(iota(graph, count), {count, 1});
  return take(signal, frame * dim_like(frame, step) + iota(graph, length), 1);
}

Value cosine_window(Graph& graph, const Dim& length, const Dim& period,
                    std::span<const double> terms) {
  const Value n = iota(graph, length);
  Value total = scalar(graph, make_scalar(DType::F64, terms[0]));
  for (size_t k = 1; k < terms.size(); ++k) {
    total = total + cosine(n * static_cast<double>(k), period, DType::F64) * terms[k];
  }
  return total;
}

Value mel_weights(const Dim& bands, const Dim& dft_length, Value sample_rate, Value lowest,
                  Value highest) {
  Graph& graph = lowest.graph();
  const auto real = [](Value x) { return cast(x, DType::F64); };
  // The mel scale's constant factor cancels.
  const Value low = log1p(real(lowest) / 700);
  const Value step = (log1p(real(highest) / 700) - low) / dim_like(low, bands + 2);
  const Value hertz = expm1(real(iota(graph, bands + 2)) * step + low) * 700;
  const Value corners =
      apply(Op::Floor, {hertz * dim_like(low, dft_length + 1) / real(sample_rate)});
  const Value left = narrow(corners, 0, 0, bands);
  const Value peak = narrow(corners, 0, 1, bands);
  const Value right = narrow(corners, 0, 2, bands);
  const Dim bins = dft_length / 2 + 1;
  const Value bin = real(reshape(iota(graph, bins), {bins, 1}));
  const Value slope =
      select(less(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak));
  return select(equal(bin, peak), scalar_like(bin, 1), relu(slope));
}

}  // namespace trivet::ops
