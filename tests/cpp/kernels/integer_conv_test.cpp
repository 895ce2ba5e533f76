// Convolutions of codes, in every integer microkernel and by every method, against the interpreter.
#include "driver/pipeline.h"
#include "ir/graph/rewrite.h"
#include "ir/graph/text.h"
#include "ir/primitives/quantised.h"
#include "ir/reference/interpreter.h"
#include "kernels/codes.h"
#include "kernels/windows.h"

namespace trivet::test {
namespace {

using enum DType;
using IntegerConv = OnCpu;

const Options exact{.kernel = "integer_gemm", .tolerance = 0, .multiplies_codes = true};
const Ints any_weight = axis_range(-128, 128);

Value sums(const Quantised& x, const Quantised& weights, const Window& window, int64_t groups = 1) {
  const Value image = ops::dequantise(x);
  return ops::conv(image, ops::dequantise(weights), window, groups);
}

Value filters(Net& net, const Window& window, int64_t in, int64_t out, const Ints& choices) {
  return ops::constant(net.graph,
                       drawn(I8, constants(join(window.size, {in, out})).value(), choices));
}

Value code(Net& net, DType type, int64_t value) {
  return ops::scalar(net.graph, make_integer(type, value));
}

Graph lowered(const Case& build, const std::string& target) {
  Net net;
  net.output(build(net, {}));
  return run_graph_passes(std::move(net.graph), *make_backend({.target = target}), {});
}

Graph read_back(const Graph& graph) {
  return parse_graph(to_text(graph, {.max_elements = max_dim}), find_primitive);
}

attr::Conv method_for(const Case& build, const std::string& target = "cpu:avx2") {
  const Graph graph = lowered(build, target);
  return std::ranges::find_if(graph.nodes(), is_widening)->as<attr::Conv>();
}

TEST_F(IntegerConv, TakesAnyWindowAndAnyChannels) {
  const std::vector<Window> windows{
      square(2, 1),          square(2, 1, 2),
      square(2, 3, 2, 1),    square(2, 2, 1, 3),
      square(2, 3, 2, 2, 2), square(1, 5, 1, 2),
      square(3, 2, 1, 1),    {{1, 7}, {1, 1}, {1, 1}, {0, 3}, {0, 2}}};
  for (int64_t i = 0; const Window& window : windows) {
    // Small weights go in streaks, and a zero of 0 has large ones multiplied in bytes.
    const Case layer = [&](Net& net, const Dims& s) {
      const Value x = net.input(join(join({2}, Dims(window.size.size(), 5)), {s[0]}), U8);
      const Ints weights = s[1] == 0 ? axis_range(-9, 10) : any_weight;
      return sums({x, code(net, U8, s[2].value())},
                  {filters(net, window, s[0].value(), 19, weights)}, window);
    };
    const int64_t odd = std::array{3, 1, 7, 18}[i++ % 4];
    check_static(layer, {{odd, 1, 77}, {odd + 2, 0, 200}, {12, 1, 0}}, exact);
  }
}

TEST_F(IntegerConv, HasZerosByImageAndByColumn) {
  for (const auto& [type, groups] : {std::pair(U8, 1), std::pair(I8, 6), std::pair(U8, 2)}) {
    const Case layer = [&](Net& net, const Dims& s) {
      const Quantised x{net.input({s[0], s[1], s[2], 12}, type), net.input({s[0], 1, 1, 1}, type)};
      const Value weights = constant_codes(net, U8, {3, 3, 12 / groups, 18}, 0, 255);
      return sums(x, {weights, constant_codes(net, U8, {18}, 0, 255)}, square(2, 3, 2, 1), groups);
    };
    check_symbolic(layer, {{0, 3, 3}, {1, 1, 1}, {3, 9, 14}}, exact);
  }
}

TEST_F(IntegerConv, RepairsWhatSaturates) {
  for (const Ints& codes : std::vector<Ints>{{255}, {128, 129}, {0, 0, 1, 3, 9, 20, 60, 255}}) {
    const Case layer = [&](Net& net, const Dims&) {
      const Window window = square(2, 3, 2, 1);
      return sums({net.input(drawn(U8, {1, 13, 11, 100}, codes))},
                  {filters(net, window, 100, 16, {-128, 127, 127})}, window);
    };
    const attr::Conv method = method_for(layer);
    EXPECT_EQ(method.streak, 1);
    check_static(layer, {{}}, exact);
  }
}

TEST_F(IntegerConv, IsExactByWinogradsMethod) {
  for (const auto& [dilation, groups] : {std::pair(1, 1), std::pair(2, 1), std::pair(1, 2)}) {
    const Window window = square(2, 3, 1, dilation, dilation);
    const Case layer = [&](Net& net, const Dims& s) {
      const Dims space = s.empty() ? Dims{56, 56} : s;
      const Value x = net.input(join(join({2}, space), {36 * groups}), U8);
      return sums({x, code(net, U8, 131)}, {filters(net, window, 36, 30 * groups, any_weight)},
                  window, groups);
    };
    EXPECT_EQ(method_for(layer).winograd, (Integers{4, 4}));
    check_symbolic(layer, {{1, 1}, {5, 8}, {14, 11}}, exact);
  }
}

TEST_F(IntegerConv, TakesSmallerTilesWhereLargeOnesWouldOverflow) {
  // 9 * 112 * 128 * 255 is just within the 25 bits that F(4,3) leaves along both axes.
  for (const auto& [channels, tile] : {std::pair(112, 16), std::pair(116, 8)}) {
    for (const Ints& codes : std::vector<Ints>{{255}, {0, 255}}) {
      const Case layer = [&](Net& net, const Dims&) {
        const Window window = square(2, 3, 1, 1);
        return sums({net.input(drawn(U8, {1, 12, 12, channels}, codes))},
                    {filters(net, window, channels, 16, {-128})}, window);
      };
      const Integers outputs = method_for(layer).winograd.value();
      EXPECT_EQ(outputs[0] * outputs[1], tile);
      check_static(layer, {{}}, exact);
    }
  }
}

TEST_F(IntegerConv, MeansTheSameOnceLoweredAndOnceThatIsUndone) {
  for (const auto& [stride, channels, largest] : {std::tuple(2, 3, 9), {2, 8, 127}, {1, 32, 127}}) {
    const Case layer = [&](Net& net, const Dims&) {
      const Window window = square(2, 3, stride, 1);
      return sums({net.input({1, 8, 8, channels}, U8), code(net, U8, 5)},
                  {filters(net, window, channels, 16, axis_range(-largest, largest))}, window);
    };
    Net net;
    net.output(layer(net, {}));
    const std::vector<Tensor> inputs = net.sample_inputs();
    const Tensor expected = interpret(net.graph, inputs)[0];
    const Graph listing = read_back(lowered(layer, "cpu:avx2"));
    EXPECT_TRUE(same_bits(interpret(listing, inputs)[0], expected));
    EXPECT_TRUE(Compiled(listing, *backends().front(), 3).gives(inputs, {expected}, 0));
  }
}

TEST_F(IntegerConv, ConvolvesFloatsByWeightsThatStayBytes) {
  const Window wide{{1, 7}, {1, 1}, {1, 1}, {0, 3}, {0, 3}};
  for (const auto& [window, groups, kernel] : {std::tuple(square(2, 3, 1, 1), 1, "winograd"),
                                               {square(2, 5, 1, 4, 2), 2, "winograd"},
                                               {wide, 1, "winograd"},
                                               {square(2, 3, 2, 1), 18, "gemm"},
                                               {square(2, 1), 1, "gemm"}}) {
    for (const DType type : {I8, U8}) {
      const Case layer = [&](Net& net, const Dims& s) {
        const Ints shape = constants(join(window.size, {72 / groups, 54})).value();
        Quantised weights{ops::constant(net.graph, drawn(type, shape, axis_range(0, 128)))};
        if (type == U8) weights.zero = constant_codes(net, U8, {54}, 40, 90);
        weights.scale = ops::cast(constant_codes(net, I8, {54}, 1, 9), F32) / 999;
        const Value x = net.input(join(join({1}, s.empty() ? Dims{28, 28} : s), {72}));
        return ops::conv(x, ops::dequantise(weights), window, groups);
      };
      const Graph graph = lowered(layer, "cpu:avx2");
      EXPECT_EQ(std::ranges::find_if(graph.nodes(), is_gemm)->operands[1].dtype(), I8);
      check_symbolic(layer, {{1, 1}, {9, 14}}, {.kernel = kernel});
    }
  }
}

TEST_F(IntegerConv, UndoesAConvolutionOfFloatsByBytes) {
  const Case layer = [](Net& net, const Dims&) {
    const Value weights =
        ops::dequantise({constant_codes(net, U8, {3, 3, 32, 32}, 0, 255), code(net, U8, 100),
                         ops::scalar(net.graph, make_scalar(F32, 0.01))});
    return ops::conv(net.input({1, 16, 16, 32}), weights, square(2, 3, 1, 1), 1);
  };
  Net net;
  net.output(layer(net, {}));
  const std::vector<Tensor> inputs = net.sample_inputs();
  const Graph listing = read_back(lowered(layer, "cpu:avx2"));
  EXPECT_TRUE(Compiled(listing, *backends().front(), 3)
                  .gives(inputs, interpret(net.graph, inputs), rounding));
}

/// Powers of two for scales keep all arithmetic exact, and make many ties.
struct Network {
  Value decoded(Value codes, int64_t zero, double scale) const {
    return ops::dequantise(
        {codes, code(net, type, zero + shift()), ops::scalar(net.graph, make_scalar(F32, scale))});
  }
  Value rounded(Value x, int64_t zero, double scale) const {
    return decoded(ops::quantise(x / scale, code(net, type, zero + shift()), type), zero, scale);
  }
  Value conv(Value x, const Window& window, int64_t out, int64_t groups = 1) const {
    const Value scale = ops::scalar(net.graph, make_scalar(F32, 0x1p-5));
    const Value weights = filters(net, window, x.dim(-1).value() / groups, out, axis_range(-7, 8));
    const Value bias = ops::cast(constant_codes(net, I8, {out}, -9, 9), F32);
    return ops::conv(x, ops::dequantise({weights, {}, scale}), window, groups) + bias;
  }
  int64_t shift() const { return type == I8 ? -128 : 0; }

  Net& net;
  DType type;
};

Value relu(Value x) { return ops::apply(Op::Max, {x, ops::scalar_like(x, 0)}); }

Value small_network(const Network& n, const Dims& space) {
  const Value planes = ops::transpose(n.net.input(join({1, 3}, space)) * 64, {0, 2, 3, 1});
  Value x = n.rounded(relu(n.conv(n.rounded(planes, 121, 1), square(2, 3, 1, 1), 32)), 0, 1);
  x = n.rounded(ops::pool(Op::Max, x, square(2, 2, 2)), 0, 1);
  Value y = n.rounded(relu(n.conv(x, square(2, 1), 24)), 3, 0.5);
  y = n.rounded(n.conv(y, square(2, 3, 1, 1), 24, 24), 101, 0.5);
  x = n.rounded(n.rounded(n.conv(y, square(2, 1), 32), 130, 0.5) + x, 64, 1);
  const Value left = n.rounded(relu(n.conv(x, square(2, 3, 1, 1), 16)), 0, 2);
  return n.rounded(ops::concat({left, x}, -1), 33, 2);
}

TEST_F(IntegerConv, KeepsANetworkInBytes) {
  for (const DType type : {U8, I8}) {
    const Case network = [&](Net& net, const Dims& s) { return small_network({net, type}, s); };
    check_static(network, {{12, 38}}, exact);
    if (type == U8) check_symbolic(network, {{2, 2}, {7, 35}}, exact);
    Net net;
    net.output(network(net, {32, 32}));
    const Scheduled made =
        run_pipeline(std::move(net.graph), *make_backend({.target = "cpu:avx2"}), {});
    for (const Group& group : std::span(made.groups).first(made.groups.size() - 1))
      EXPECT_EQ(group.result.dtype(), U8) << to_text(group);
  }
}

TEST_F(IntegerConv, LeavesTheScalesOutOfDepthwiseWeights) {
  const auto layers = [](double scale) -> Case {
    return [scale](Net& net, const Dims&) {
      const Network n{net, U8};
      const Value x = n.conv(n.decoded(net.input({1, 7, 9, 8}, U8), 120, 0.125), square(2, 1), 21);
      const Value weights = ops::dequantise({constant_codes(net, U8, {5, 5, 1, 21}, 0, 255),
                                             constant_codes(net, U8, {21}, 0, 255),
                                             ops::scalar(net.graph, make_scalar(F32, scale))});
      return ops::conv(n.rounded(x, 9, 0.5), weights, square(2, 5, 1, 2), 21);
    };
  };
  const Graph graph = lowered(layers(0.3), "cpu:avx2");
  const auto is_depthwise = [](const Node& node) { return node.is(prim::conv) && !is_gemm(node); };
  EXPECT_EQ(std::ranges::find_if(graph.nodes(), is_depthwise)->operands[1].dtype(), I8);
  check_static(layers(0.25), {{}}, exact);
}

TEST_F(IntegerConv, LooksACostlyActivationUp) {
  const Case layer = [](Net& net, const Dims& s) {
    const Network n{net, U8};
    const Value image = n.decoded(net.input({1, 6, 7, 8}, U8), 120, 0.125);
    const Value x =
        n.rounded(n.conv(image, square(2, 1), s.empty() ? 8 : s[0].value()), 128, 0.125);
    return n.rounded(n.rounded(ops::apply(Op::Tanh, {x}), 128, 0x1p-7) * x, 0, 0.125);
  };
  const Graph graph = lowered(layer, "cpu:avx2");
  EXPECT_EQ(std::ranges::count(graph.nodes(), &prim::map_codes, &Node::primitive), 1);
  check_static(layer, {{3}, {21}, {64}}, exact);
}

}  // namespace
}  // namespace trivet::test
