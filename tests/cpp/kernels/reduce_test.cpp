// The reduce kernel template.
#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/layers.h"

namespace trivet::test {
namespace {

const Options reduce{.kernel = "reduce"};

TEST(Reduce, ByEachOperationAlongAndAcrossRows) {
  for (const DType type : {DType::F32, DType::I32}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          const Value x = net.input(s, type);
          for (const Op op : {Op::Mul, Op::Min, Op::Max}) net.output(ops::reduce(op, x, {1}));
          net.output(ops::reduce(Op::Max, x, {0}));
          return ops::sum(x, {1});
        },
        grid({{0, 1, 3}, around_vectors()}), reduce);
  }
}

TEST(Reduce, OtherTypes) {
  for (const DType type : {DType::Bool, DType::I8, DType::U64, DType::F64}) {
    check_static(
        [&](Net& net, const Dims& s) {
          const Value x = net.input(s, type);
          net.output(ops::reduce(Op::Min, x, {0}));
          return ops::reduce(type == DType::Bool ? Op::Max : Op::Add, x, {1});
        },
        {{3, 19}}, reduce);
  }
}

TEST(Reduce, OverAnySetOfAxes) {
  const Case sums = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    for (const ops::Axes& axes : {ops::Axes{1}, {0, 1}, {0, 2}}) net.output(ops::sum(x, axes));
    return ops::sum(x, {0, 1, 2});
  };
  check_symbolic(sums, grid({{0, 1, 2}, {0, 1, 3}, around_vectors({1})}), reduce);
  check_static(sums, {{2, 3, 2}, {2, 0, 5}, {3, 17, 1}, {2, 3, 16}, {2, 2, 19}}, reduce);
}

TEST(Reduce, PassesOnANaNOrAnInfinityFromAnyPosition) {
  constexpr int64_t length = 19;
  for (const double special : {nan, -inf}) {
    check_static([&](Net& net, const Dims&) {
      const Tensor values = Random().tensor(DType::F32, {length, length});
      for (int64_t i = 0; i < length; ++i) values.values<float>()[i * length + i] = special;
      const Value x = net.input(values);
      net.output(ops::reduce(Op::Min, x, {0}));
      net.output(ops::reduce(Op::Max, x, {1}));
      return ops::softmax(x, {1});
    });
  }
}

// The lanes that a tail masks off compute 0/0.
TEST(Reduce, IgnoresTheNaNsOfIdleLanes) {
  for (const Op op : {Op::Div, Op::Rem}) {
    check_static(
        [&](Net& net, const Dims& s) {
          const Values operands{net.input(s), net.input(s)};
          return ops::sum(ops::apply(op, operands), {1});
        },
        {{2, 7}, {2, 11}, {2, 18}}, reduce);
  }
}

TEST(Reduce, Softmax) {
  for (const int64_t axis : {2, 1}) {
    const Case softmax = [&](Net& net, const Dims& s) {
      return ops::softmax(net.input({2, s[0], s[1]}) * 30, {axis});
    };
    check_symbolic(softmax, grid({{0, 1, 3}, around_vectors()}), reduce);
    check_static(softmax, {{2, 2}, {3, 16}, {5, 21}}, reduce);
  }
}

TEST(Reduce, LogSoftmaxOverTwoAxes) {
  check_static([](Net& net, const Dims& s) { return ops::log_softmax(net.input(s), {0, 2}); },
               {{3, 2, 11}}, reduce);
}

TEST(Reduce, LayerNorm) {
  const Case norm = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    const Value residual = x + net.input(s);
    const Value scale = net.input({s[1]});
    return ops::layer_norm(residual, scale, net.input({s[1]}), -1, 1e-3).result;
  };
  check_symbolic(norm, grid({{0, 1, 3}, around_vectors()}), reduce);
  // The last has rows that placement pads.
  check_static(norm, {{2, 3}, {1, 33}, {3, 512}}, reduce);
}

TEST(Reduce, LayerNormOfEmbeddingsThatShowsItsStatistics) {
  check_static([](Net& net, const Dims&) {
    const Value ids = ops::broadcast_to(net.indices({5, 1}, 7), {5, 20});
    const Value x = ops::gather(net.weights({7, 20}), {ids}, {-1, 1});
    const ops::LayerNorm norm = ops::layer_norm(x, net.weights({20}), {}, -1, 1e-3);
    net.output(norm.mean);
    net.output(norm.inverse_deviation);
    return norm.result;
  });
}

TEST(Reduce, LoadsAndStoresThroughViews) {
  const Case viewed = [](Net& net, const Dims& s) {
    const Value x = ops::transpose(net.input(s), {1, 0});
    net.output(
        ops::reshape(ops::sum(ops::pad(x, {1, 2}, {0, 1}, net.weights({})), {1}), {s[1] + 1}));
    return ops::transpose(ops::softmax(x, {1}), {1, 0});
  };
  check_symbolic(viewed, grid({around_vectors({1}), {0, 1, 5}}), reduce);
  check_static(viewed, {{9, 9}}, reduce);
}

TEST(Reduce, KeepsRowsAndColumnsOfASquareApart) {
  check_static([](Net& net, const Dims&) {
    const Value x = ops::exp(net.input({9, 9}));
    const Value rows = ops::sum(x, {1});
    net.output(x / ops::transpose(rows, {1, 0}));
    const Value y = ops::tanh(net.input({9, 9}));
    return ops::transpose(y, {1, 0}) - ops::sum(y, {1}) + ops::sum(y, {0});
  });
}

}  // namespace
}  // namespace trivet::test
