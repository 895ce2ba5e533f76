// Steps that make the blocks of vision networks, which single operations seldom add up to.
#include "fuzz/grower.h"
#include "ops/nn/activations.h"
#include "ops/nn/layers.h"
#include "ops/nn/patches.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

/// The same along each spatial axis of `x`.
Window square(const Term& x, int64_t size, int64_t stride, int64_t padding) {
  const size_t rank = x.value.rank() - 2;
  return {Dims(rank, size), Dims(rank, stride), Dims(rank, 1), Dims(rank, padding),
          Dims(rank, padding)};
}

}  // namespace

/// A convolution, perhaps with a bias and a relu.
Term Grower::filtered(const Term& x, int64_t channels, const Window& taps) {
  const DType type = x.value.dtype();
  const Term w = weights(type, shape_at(join({channels, x.value.dim(1)}, taps.size), {}));
  const Value y = ops::convolution(x.value, w.value, {}, taps, 1);
  Term sums = summed(y, multiplied(y, x, w), most(x.value.dim(1) * trivet::product(taps.size)));
  if (random_.one_in(2)) {
    const Term bias = weights(type, {channels});
    sums = added(ops::add_bias(y, bias.value), sums, bias);
  }
  return random_.one_in(2) ? sums : sums.moved(ops::relu(sums.value));
}

/// Concats that grow, of layers that read the input or the concat so far.
Term Grower::branch_out(const Term& given) {
  const Term x = as_image(tamed(as_number(given), 20));
  Term all = random_.one_in(2) ? x : filtered(x, random_.between(1, 9), square(x, 1, 1, 0));
  Values parts{all.value};
  for (int64_t more = random_.between(1, 3); more > 0; --more) {
    const Term from = random_.one_in(2) ? x : tamed(all, 20);
    const Term y = filtered(from, random_.between(1, 9), square(x, 1, 1, 0));
    if (random_.one_in(3)) parts = {all.value};
    parts.insert(random_.one_in(4) ? parts.begin() : parts.end(), y.value);
    if (random_.one_in(8)) parts.push_back(random_.pick(parts));
    all = either(ops::concat(parts, 1), all, y);
    if (random_.one_in(4)) terms_.push_back(random_.one_in(2) ? y : all);
  }
  return all;
}

/// A 1x1 convolution before or after another window, either of which may have a stride.
Term Grower::shrink(const Term& given) {
  const auto elementwise = [&](const Term& x) {
    return filtered(x, random_.between(1, 9), square(x, 1, random_.one_in(3) ? 2 : 1, 0));
  };
  const auto slide = [&](const Term& x) {
    const Window taps = window(part(x.value.shape(), 2));
    if (random_.one_in(2)) return filtered(x, random_.between(1, 9), taps);
    const Value sums = ops::pool(Op::Add, ops::channels_last(x.value), taps);
    return summed(ops::channels_first(sums), x, most(trivet::product(taps.size)));
  };
  const Term x = as_image(tamed(as_number(given), 20));
  return random_.one_in(2) ? slide(elementwise(x)) : elementwise(slide(x));
}

/// A transposed convolution, with a scale for each channel and a relu.
Term Grower::upsample(const Term& given) {
  const Term x = as_image(tamed(as_number(given), 20));
  if (x.value.rank() > 4) return given;
  const int64_t size = random_.between(2, 4);
  Window taps = square(x, size, 2, 0);
  for (Dim& before : taps.before) before = random_.between(0, size - 2);
  const auto channels = random_.pick<int64_t>({3, 16, 17});
  const DType type = x.value.dtype();
  const Term w = weights(type, shape_at(join({x.value.dim(1), channels}, taps.size), {}));
  const Value y = ops::transposed_convolution(x.value, w.value, {}, taps, 1);
  const Term sums = summed(y, multiplied(y, x, w), most(x.value.dim(1)) * size * size);
  const Term scale = weights(type, {channels});
  return multiplied(ops::relu(y * ops::per_channel(scale.value, y)), sums, scale);
}

/// A convolution, perhaps a shuffle of its channels, and a dense layer over all of its result.
Term Grower::classify(const Term& given) {
  const Term x = as_image(tamed(as_number(given), 20));
  Term y = filtered(x, 6, square(x, 1, 1, 0));
  if (random_.one_in(2)) {
    const Dims& shape = y.value.shape();
    const Value split = ops::reshape(y.value, {shape[0], 2, 3, trivet::product(part(shape, 2))});
    y.value = ops::reshape(ops::transpose(split, {0, 2, 1, 3}), shape);
  }
  const Value rows = ops::flatten(y.value, 1);
  if (!rows.dim(1).is_constant()) return y;
  const Term w = weights(rows.dtype(), {number(), rows.dim(1).value()});
  const Value scores = ops::dense(rows, w.value, {});
  return summed(scores, multiplied(scores, y, w), rows.dim(1).value());
}

}  // namespace trivet::test
