// Winograd's convolutions, strips of windows, and windows that are chained to a convolution.
#include "driver/pipeline.h"
#include "ir/graph/rewrite.h"
#include "ir/primitives/winograd.h"
#include "ir/reference/interpreter.h"
#include "kernels/windows.h"
#include "ops/nn/activations.h"

namespace trivet::test {
namespace {

const Options winograd{.kernel = "winograd"};
const Options smallest_blocks{.l2_bytes = 1024};

Scheduled lower_for_avx2(const Net& net, int level = 3) {
  return run_pipeline(remove_dead_nodes(net.graph), *make_backend({.target = "cpu:avx2"}), {level});
}

/// The outputs of each tile, or nothing for a direct convolution.
Dims chosen_form(const Dims& image, const Window& taps, int64_t out, int level = 3) {
  Net net;
  net.output(convolve(net, net.input(image), taps, out));
  const Scheduled lowered = lower_for_avx2(net, level);
  const auto& conv = lowered.graph.outputs()[0].value->as<attr::Conv>();
  return to_dims(conv.winograd.value_or(Integers()));
}

Window same_size(int height, int width) {
  return {{height, width}, {1, 1}, {1, 1}, {height / 2, width / 2}, {height / 2, width / 2}};
}

TEST(Winograd, IsChosenByItsCost) {
  const Window taps = same_size(3, 3);
  EXPECT_EQ(chosen_form({1, 56, 56, 64}, taps, 64), Dims({4, 4}));
  // Few tiles do not repay larger weights, nor few channels the transforms.
  EXPECT_EQ(chosen_form({1, 6, 6, 256}, taps, 256), Dims({2, 2}));
  EXPECT_EQ(chosen_form({1, 2, 2, 256}, taps, 256), Dims());
  EXPECT_EQ(chosen_form({1, 56, 56, 1}, taps, 64), Dims());
  EXPECT_EQ(chosen_form({1, 34, 34, 48}, same_size(5, 5), 64), Dims({2, 2}));
  EXPECT_EQ(chosen_form({1, 18, 18, 64}, same_size(1, 7), 64), Dims({1, 2}));
  EXPECT_EQ(chosen_form({1, 56, 56, 64}, square(2, 3, 2, 1), 64), Dims());
  EXPECT_EQ(chosen_form({1, 56, 56, 64}, taps, 64, 2), Dims());
  const Dims any{Dim::symbol("n"), Dim::symbol("h") / 4, Dim::symbol("w") / 4, 64};
  EXPECT_EQ(chosen_form(any, taps, 64), Dims({4, 4}));
}

TEST(Winograd, IsDefinedAsTheConvolutionThatItReplaces) {
  for (const Window& taps : {same_size(3, 3), same_size(5, 5), same_size(7, 1), same_size(2, 2)}) {
    Net net;
    net.output(convolve(net, net.input({1, Dim::symbol("h"), Dim::symbol("w"), 48}), taps, 48));
    const Scheduled lowered = lower_for_avx2(net);
    ASSERT_TRUE(lowered.graph.outputs()[0].value->as<attr::Conv>().winograd);
    const auto inputs = net.sample_inputs({{Dim::symbol("h"), 1}, {Dim::symbol("w"), 2}});
    EXPECT_TRUE(
        agree(interpret(lowered.graph, inputs)[0], interpret(net.graph, inputs)[0], rounding));
  }
}

TEST(Winograd, RefusesFormsThatDoNotExist) {
  const auto with = [](const std::string& form) {
    return [form] {
      parse(R"(x = input f32[1,4,4,1]  w = input f32[5,5,1,1]
               y = conv(x, w, size=[3,3], strides=[1,1], dilations=[1,1], before=[0,0], after=[0,0],
                        groups=[1], winograd=)" +
            form + R"()  output "y" y)");
    };
  };
  EXPECT_THAT(with("[3,3]"), fails_with("there is no Winograd form F(3,3)"));
  EXPECT_THAT(with("[4]"), fails_with("two axes"));
  EXPECT_THAT(with("[4,4]"), fails_with("do not fit"));
}

TEST(Winograd, OfImagesOfAnySize) {
  const Window uneven{{3, 3}, {1, 1}, {1, 1}, {0, 4}, {2, 0}};
  for (const Window& taps : {same_size(3, 3), uneven, same_size(1, 7), same_size(5, 5)}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          const Value x = net.input(join(s, {40})) * 0.5;
          return ops::relu(convolve(net, x, taps, 49) + net.weights({49}));
        },
        {{0, 3, 3}, {1, 0, 3}, {1, 1, 1}, {2, 4, 5}, {1, 9, 7}}, winograd);
  }
}

TEST(Winograd, InBlocksOfRowsAndOfTheDepth) {
  // 21 channels are no whole vectors, and the blocks of tiles start within lines and images.
  const Case image = [](Net& net, const Dims& s) {
    return convolve(net, net.input(s) * 0.5, same_size(3, 3), 16);
  };
  check_static(image, {{2, 19, 22, 21}}, {.kernel = "winograd", .l2_bytes = 1024});
  check_static(image, {{1, 12, 12, 40}}, {.kernel = "winograd", .l2_bytes = 64 << 10});
}

TEST(Winograd, WithDilations) {
  const Case dilated = [](Net& net, const Dims& s) {
    const Window taps{{3, 3}, {1, 1}, {2, 3}, {2, 3}, {2, 3}};
    const Value y = convolve(net, net.input(join(s, {24})) * 0.5, taps, 32);
    return ops::pool(Op::Max, y, square(2, 1));
  };
  check_symbolic(dilated, {{1, 1, 1}, {2, 3, 2}, {1, 9, 14}}, winograd);
  check_static(dilated, {{1, 16, 12}}, winograd);
}

TEST(Winograd, LeavesTheCountsOfAMaskExact) {
  Net net;
  const Value mask = ops::cast(net.input({1, 12, 12, 32}, DType::Bool), DType::F32);
  const Tensor ones(DType::F32, {3, 3, 32, 32});
  std::ranges::fill(ones.values<float>(), 1.0F);
  net.output(ops::conv(mask, ops::constant(net.graph, ones), same_size(3, 3), 1));
  const std::vector<Tensor> inputs = net.sample_inputs();
  EXPECT_TRUE(
      Compiled(net.graph, *backends()[0], 3).gives(inputs, interpret(net.graph, inputs), 0));
}

TEST(Winograd, InGroups) {
  check_static(
      [](Net& net, const Dims& s) { return convolve(net, net.input(s), same_size(3, 3), 64, 2); },
      {{1, 12, 12, 80}}, winograd);
}

TEST(Convolution, JoinsGroupsThatAreNarrowerThanAVector) {
  // The sizes are the groups, and the channels that each takes and makes.
  const Case grouped = [](Net& net, const Dims& s) {
    return convolve(net, net.input({1, 4, 5, s[0] * s[1]}), square(2, 3, 2, 1), s[0] * s[2],
                    s[0].value());
  };
  check_static(grouped, {{8, 4, 4}, {6, 3, 2}}, {.kernel = "gemm"});
  Net net;
  net.output(grouped(net, {6, 3, 2}));
  EXPECT_EQ(lower_for_avx2(net).graph.outputs()[0].value->as<attr::Conv>().groups, 2);
  EXPECT_EQ(lower_for_avx2(net, 2).graph.outputs()[0].value->as<attr::Conv>().groups, 6);
}

/// A convolution of a 13x14 image in which a few elements are `outlier`. A third of the weights are
/// 0, which makes a NaN of an infinity, and nothing of a huge number.
void check_outlier(double outlier, const Window& taps, const Dims& channels, int64_t groups,
                   const Options& options) {
  check_static(
      [&](Net& net, const Dims& s) {
        Random random;
        const Tensor image = random.tensor(DType::F32, {1, 13, 14, s[0].value()});
        for (const int64_t pixel : {0, 47, 75, 115, 181})
          image.values<float>()[pixel * s[0].value() + pixel % 7] = static_cast<float>(outlier);
        const Tensor weights =
            random.tensor(DType::F32, shape_at(join(taps.size, {s[0] / groups, s[1]}), {}));
        for (float& weight : weights.values<float>()) weight *= random.one_in(3) ? 0 : 0.1F;
        return ops::conv(net.input(image), ops::constant(net.graph, weights), taps, groups);
      },
      {shape_at(channels, {})}, options);
}

TEST(Winograd, KeepsAnOutlierInItsWindows) {
  for (const double outlier : {nan, inf, -3.4e38, 1e12}) {
    check_outlier(outlier, same_size(3, 3), {32, 40}, 1, winograd);
  }
  check_outlier(1e12, same_size(5, 5), {32, 32}, 1, winograd);  // All of a tile's windows hold it.
  check_outlier(-inf, same_size(1, 7), {48, 48}, 1, winograd);
  check_outlier(-3.4e38, {{3, 3}, {1, 1}, {2, 2}, {2, 2}, {2, 2}}, {32, 32}, 1, winograd);
}

TEST(Convolution, KeepsAnOutlierInItsGroup) {
  for (const double outlier : {nan, inf}) {
    check_outlier(outlier, square(2, 3, 2, 1), {32, 32}, 16, {.kernel = "gemm"});
    check_outlier(outlier, same_size(3, 3), {128, 16}, 8, {});
    check_outlier(outlier, square(2, 1), {18, 12}, 6, {.kernel = "gemm"});
  }
}

TEST(Windows, RunInStripsOfAnyLength) {
  for (const Window& taps : {same_size(3, 3), square(2, 5, 2, 2), square(2, 3, 1, 0, 2)}) {
    const Case depthwise = [&](Net& net, const Dims& s) {
      return convolve(net, net.input({1, 5, s[0], 9}), taps, 9, 9);
    };
    check_symbolic(depthwise, grid({{4, 5, 7, 9, 10, 11, 15, 24, 35}}), {.kernel = "window"});
    check_static(depthwise, {{23}}, {.kernel = "window"});
  }
}

/// A convolution of 19 channels, and a window after it.
Case chain(const Window& first, int64_t channels, const Window& second, bool pools) {
  return [=](Net& net, const Dims& s) {
    const Value x = convolve(net, net.input(join(s, {channels})), first, 19);
    const Value image = ops::relu(x + net.weights({19})) - 0.5;
    return (pools ? ops::pool(Op::Max, image, second) : convolve(net, image, second, 19, 19)) * 2;
  };
}

void expect_one_kernel(const Case& build) {
  Net net;
  net.output(build(net, {1, Dim::symbol("h"), Dim::symbol("w")}));
  EXPECT_EQ(lower_for_avx2(net).groups.size(), 1);
}

TEST(ChainedWindows, FeedAWindowOfAnySize) {
  const Window rounded_up{{3, 3}, {2, 2}, {1, 1}, {0, 0}, {1, 1}};
  for (const Case& build : {chain(square(2, 1), 2, same_size(3, 3), false),
                            chain(square(2, 1), 2, square(2, 5, 2, 2), false),
                            chain(square(2, 3, 2, 1), 1, rounded_up, true),
                            chain(square(2, 1), 2, square(2, 2, 3), true)}) {
    expect_one_kernel(build);
    check_symbolic(build, {{0, 5, 5}, {2, 3, 3}, {1, 4, 27}, {1, 131, 4}}, smallest_blocks);
    check_static(build, {{1, 67, 9}}, smallest_blocks);
  }
}

TEST(ChainedWindows, PoolTheTilesOfWinograd) {
  for (const Window& pool : {square(2, 2, 2), square(2, 3, 3, 1)}) {
    const Case build = chain(same_size(3, 3), 16, pool, true);
    expect_one_kernel(build);
    check_symbolic(build, {{2, 2, 3}, {1, 39, 5}}, {.kernel = "winograd", .l2_bytes = 1024});
  }
}

TEST(ChainedWindows, LeaveAnImageThatOthersRead) {
  Net net;
  const Value image = convolve(net, net.input({1, 8, 8, 4}), square(2, 1), 8);
  net.output(ops::pool(Op::Max, image, square(2, 2, 2)));
  net.output(ops::pool(Op::Add, image, square(2, 2, 2)));
  EXPECT_EQ(lower_for_avx2(net).groups.size(), 3);
}

}  // namespace
}  // namespace trivet::test
