// Seeded random graphs, for the ways of passes, fusion and skeletons to meet that nobody listed.
#include "kernels/harness.h"
#include "ops/activations.h"
#include "ops/interpreter.h"
#include "ops/layers.h"
#include "ops/math.h"
#include "ops/shaping.h"

namespace trivet::test {
namespace {

class RandomGraph {
 public:
  /// Odd seeds have a symbolic size.
  explicit RandomGraph(uint64_t seed) : random_(seed) {
    Dims shape{size(), size(), size()};
    if (seed % 2 == 1) shape[random_.between(0, 2)] = symbol;
    values_ = {net.input(shape)};
    for (int64_t steps = random_.between(3, 9); steps > 0; --steps) {
      values_.push_back(step(random_.one_in(5) ? random_.pick(values_) : values_.back()));
    }
    if (random_.one_in(3)) net.output(random_.pick(values_));
    net.output(values_.back());
  }

  const Dim symbol = Dim::symbol("n");
  Net net;

 private:
  /// Few sizes, so that axes are often alike and a mix-up of them still has the right type.
  Dim size() { return random_.pick<int64_t>({1, 2, 4, 4, 9}); }

  /// An earlier value of the same shape, which makes a diamond, or else a broadcast constant.
  Value partner(Value x) {
    Values alike;
    for (const Value other : values_) {
      if (other != x && other.shape() == x.shape()) alike.push_back(other);
    }
    if (!alike.empty() && !random_.one_in(4)) return random_.pick(alike);
    Dims shape = x.shape();
    for (Dim& length : shape) {
      if (!length.is_constant() || random_.one_in(2)) length = 1;
    }
    return net.weights(shape);
  }

  Value view(Value x, int64_t axis) {
    const Dims& s = x.shape();
    switch (random_.between(0, 5)) {
      case 0: return ops::reshape(x, random_.pick<Dims>({{s[1], s[0], s[2]}, {s[0], s[2], s[1]}}));
      case 1:
        return ops::reshape(x,
                            random_.pick<Dims>({{s[0] * s[1], 1, s[2]}, {1, s[0], s[1] * s[2]}}));
      case 2: return ops::slice_clamped(x, axis, -1, -max_size, random_.between(-2, -1));
      default: return ops::transpose(x, random_.pick<ops::Axes>({{0, 2, 1}, {1, 0, 2}, {2, 0, 1}}));
    }
  }

  Value anchor(Value x) {
    const Window window{{3}, {random_.between(1, 2)}, {1}, {1}, {1}};
    switch (random_.between(0, 3)) {
      case 0: return ops::max_pool(x, window, ops::Rounding::Down);
      case 1:
        if (!x.size(1).is_constant()) break;
        return ops::convolution(x, net.weights({size(), x.size(1), 3}), {}, window, 1);
      case 2:
        if (!x.size(2).is_constant()) break;
        return ops::matmul(x, net.weights({x.size(2), size()}));
      default: break;
    }
    return ops::matmul(ops::tanh(x), ops::transpose_matrix(x)) * 0.25;
  }

  Value step(Value x) {
    const int64_t axis = random_.between(0, 2);
    Dims margin(3);
    margin[axis] = 1;
    switch (random_.between(0, 15)) {
      case 0: return ops::tanh(x);
      case 1: return ops::relu(x);
      case 2:
      case 3: return x + partner(x);
      case 4: return x * partner(x);
      case 5: return ops::sum(x, {axis}) * 0.25;
      case 6: return x - ops::reduce(Op::Max, x, {axis});
      case 7: return ops::softmax(x, {axis});
      case 8: return ops::pad(x, margin, margin, ops::scalar_like(x, 0.5));
      case 9: return ops::concat({x, random_.one_in(2) ? x : -x}, axis);
      case 10: return ops::take(x, net.indices({size()}, x.size(axis)), axis);
      case 11:
      case 12: return anchor(x);
      default: return view(x, axis);
    }
  }

  Random random_;
  Values values_;
};

TEST(RandomGraphs, AgreeWithTheInterpreter) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    RandomGraph made(seed);
    const Graph& graph = made.net.graph;
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, to_text(graph, {.max_elements = 1})));
    const Compiled compiled(graph, targets()[seed / 2 % targets().size()], 3);
    for (const int64_t n : seed % 2 == 1 ? Ints{1, 4, 9} : Ints{1}) {
      const std::vector<Tensor> inputs = made.net.sample_inputs({{made.symbol, n}});
      EXPECT_TRUE(compiled.gives(inputs, interpret(graph, inputs), rounding)) << "with n = " << n;
    }
  }
}

}  // namespace
}  // namespace trivet::test
