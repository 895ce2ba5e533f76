// The window and gemm kernel templates.
#include <numeric>
#include <sstream>

#include "backend/cpu/gemm/microkernels/f32.h"
#include "driver/compile.h"
#include "format/artifact.h"
#include "ir/graph/rewrite.h"
#include "ir/reference/interpreter.h"
#include "kernels/windows.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using MachineCode = OnCpu;
using RegisterTiles = OnCpu;

const Options window{.kernel = "window"};
const Options gemm{.kernel = "gemm"};

/// A cache so small that a depth of a few dozen takes several blocks.
constexpr int64_t tiny_cache = 16 << 10;
using cpu::best_microkernel;
using cpu::f32_microkernel;

const Options blocked{.kernel = "gemm", .l2_bytes = tiny_cache};

/// No two axes and no two ends are alike, and some positions see nothing but padding.
const Window lopsided{{2, 3}, {1, 2}, {3, 2}, {4, 1}, {0, 3}};

Ints around_tile_rows() {
  Ints edges;
  for (const Cpu& target : instruction_sets()) {
    const int rows = best_microkernel(target, f32_microkernel, Dim::symbol("n")).mr;
    edges.insert(edges.end(), {rows, 2 * rows});
  }
  return around(edges);
}

Ints around_panels() {
  Ints edges;
  for (const Cpu& target : instruction_sets()) {
    edges.insert(edges.end(), {target.lanes(),
                               best_microkernel(target, f32_microkernel, Dim::symbol("n")).nr()});
  }
  return around(edges);
}

TEST(Windows, PoolsAnyNumberOfChannels) {
  for (const Op op : {Op::Add, Op::Max}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          return ops::pool(op, net.input({1, 3, 4, s[0]}), square(2, 3, 2, 1));
        },
        grid({around_vectors({1, 4, 5})}), window);
  }
}

TEST(Windows, PoolsImagesOfAnySize) {
  check_symbolic(
      [](Net& net, const Dims& s) { return ops::pool(Op::Max, net.input(join(s, {5})), lopsided); },
      grid({{0, 2}, {0, 1, 2, 5}, {0, 1, 2, 3, 6}}), window);
}

TEST(Windows, PoolsOverOneToThreeAxes) {
  check_static(
      [](Net& net, const Dims& s) {
        const Dims space = part(s, 1, -1);
        net.output(ops::pool(Op::Max, net.input(s, DType::I8), square(space.size(), 2, 2, 1)));
        return ops::pool(Op::Add, net.input(s), square(space.size(), 2, 1, 1, 2));
      },
      {{2, 7, 33}, {1, 1, 4, 1}, {1, 3, 2, 4, 9}}, window);
}

TEST(Windows, AveragesChannelsFirstImages) {
  check_static(
      [](Net& net, const Dims& s) {
        return ops::average_pool(net.input(s), square(2, 3, 2, 1), ops::Rounding::Up, false);
      },
      {{2, 11, 6, 5}}, window);
}

TEST(Windows, ConvolvesDepthwise) {
  // The sizes are the channels and their multiplier.
  check_static(
      [](Net& net, const Dims& s) {
        const Value x = net.input({2, 4, 5, s[0]});
        const Value y = convolve(net, x, lopsided, s[0] * s[1], s[0].value());
        return ops::relu(y + net.weights({y.dim(-1)}));
      },
      {{2, 1}, {16, 1}, {67, 1}, {9, 2}, {23, 3}, {3, 8}}, window);
}

TEST(Windows, ConvolvesDepthwiseOverOneToThreeSymbolicAxes) {
  for (const size_t rank : {1, 2, 3}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          const Value x = net.input(join(join({1}, s), {10}));
          return convolve(net, x, square(rank, 3, 2, 1), 10, 10);
        },
        grid(std::vector(rank, Ints{0, 1, 4})), window);
  }
}

/// [m, k] times [k, n], both of them inputs.
Value plain_matmul(Net& net, const Dims& s) {
  const Value a = net.input({s[0], s[1]});
  return ops::matmul(a, net.input({s[1], s[2]}));
}

/// The same with constant weights, which are packed from level 2 on.
Value weighted_matmul(Net& net, const Dims& s) {
  return ops::matmul(net.input({s[0], s[1]}), net.weights({s[1], s[2]}));
}

TEST(Matmul, OfAnySizes) {
  Ints long_depths;
  for (int64_t depth = 128; depth <= 1664; depth += 128) long_depths.push_back(depth);
  std::vector<Ints> points = grid({around_tile_rows(), {0, 1, 5}, around_panels()});
  for (const int64_t depth : around(long_depths)) points.push_back({2, depth, 5});
  check_symbolic(plain_matmul, points, gemm);
}

TEST(Matmul, OfEveryDepthInBlocks) {
  Ints depths(100);
  std::iota(depths.begin(), depths.end(), 0);
  std::vector<Ints> points = grid({{2}, depths, {9}});
  points.push_back({7, 60, 530});  // More panels than are summed together.
  check_symbolic(plain_matmul, points, blocked);
}

TEST(Matmul, PacksAnyNumberOfColumns) {
  std::vector<Ints> points;
  for (const int64_t columns : around_panels()) points.push_back({7, 6, columns});
  points.push_back({7, 6, 48});
  check_static(weighted_matmul, points, gemm);
}

TEST(Matmul, WithStaticRowsAndDepths) {
  check_static(
      weighted_matmul,
      {{0, 4, 20}, {3, 0, 20}, {1, 1, 1}, {6, 1, 20}, {13, 4, 20}, {49, 3, 20}, {601, 3, 9}}, gemm);
  check_static(weighted_matmul, {{1, 768, 33}, {2, 769, 9}, {1, 1600, 9}}, gemm);
  check_static(weighted_matmul, {{1, 49, 530}, {7, 48, 70}, {290, 65, 33}}, blocked);
}

TEST(Matmul, OfALoneTileWithLargeWeights) {
  const Options streamed{.kernel = "gemm", .l2_bytes = 256};
  check_static(weighted_matmul, grid({{1, 6}, {1, 3, 4, 15, 38}, {150}}), streamed);
  check_symbolic([](Net& net, const Dims& s) { return weighted_matmul(net, {s[0], 203, 70}); },
                 {{1}, {2}, {3}}, blocked);
  check_static(
      [](Net& net, const Dims&) {
        return convolve(net, net.input({1, 3, 3, 7}), square(2, 3, 2, 1), 70);
      },
      {{}}, streamed);
}

// The matmul of the first rows is the first rows of the matmul, so one answer checks them all.
TEST_F(RegisterTiles, CoverAnyNumberOfRows) {
  constexpr int64_t most = 600;
  // Weights that stay in the cache, and weights that do not.
  for (const auto& [depth, columns] : {std::pair(3, 9), std::pair(130, 17)}) {
    const Dim rows = Dim::symbol("rows");
    Net net;
    net.output(weighted_matmul(net, {rows, depth, columns}));
    const Tensor x = net.sample_inputs({{rows, most}})[0];
    const Tensor y = interpret(net.graph, {x})[0];
    for (const auto& backend : backends(tiny_cache)) {
      const Compiled compiled(net.graph, *backend, {});
      for (int64_t m = 0; m <= most; ++m) {
        const auto top = [&](const Tensor& t) {
          return Tensor(DType::F32, {m, t.shape()[1]}, t.data(), nullptr);
        };
        ASSERT_TRUE(compiled.gives({top(x)}, {top(y)}, rounding));
      }
    }
  }
}

TEST(Matmul, InBatches) {
  const Case batched = [](Net& net, const Dims& s) {
    const Value a = net.input({s[0], 2, s[1], 5});
    net.output(ops::matmul(a, net.weights({2, 5, 3})));
    return ops::matmul(a, net.input({s[0], 1, 5, s[2]}));
  };
  check_symbolic(batched, grid({{0, 1, 3}, {1, 7}, {1, 17}}), gemm);
  check_static(batched, {{3, 7, 17}}, gemm);
}

TEST(Matmul, OfTransposedAndComputedOperands) {
  const Case staged = [](Net& net, const Dims& s) {
    const Value a = ops::transpose_matrix(net.input({s[1], s[0]}));
    const Value b = ops::transpose_matrix(net.input({s[2], s[1]}));
    return ops::matmul(ops::relu(a), b * 0.5);
  };
  check_symbolic(staged, grid({{0, 1, 7, 55}, {0, 1, 17, 50}, {1, 19}}), blocked);
  check_static(staged, {{1, 16, 16}, {13, 50, 19}}, blocked);
}

TEST(Matmul, OfViewsAndVectors) {
  check_static(
      [](Net& net, const Dims&) {
        const Value x = net.input({9, 20});
        const Value vector = net.input({20});
        net.output(ops::matmul(x, vector));
        net.output(ops::matmul(ops::slice(x, {8, 3}, {-2, 1}, {5, 11}), net.weights({11, 6})));
        net.output(ops::matmul(ops::broadcast_to(net.input({7, 1}), {7, 9}), x));
        return ops::dense(vector, net.weights({18, 20}), net.weights({18}));
      },
      {{}}, gemm);
}

TEST(Matmul, RunsItsEpilogueThroughViews) {
  // Heads of 8 columns take whole vectors of some targets, and heads of 5 of none.
  for (const int64_t head : {8, 5}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          const Value x = net.input({s[0], s[1], 6});
          const Value y =
              ops::gelu(ops::dense(x, net.weights({3 * head, 6}), net.weights({3 * head})));
          return ops::transpose_matrix(ops::split_heads(y, 3) + net.input({s[1], 1}));
        },
        grid({{0, 1, 2}, {0, 1, 7}}), gemm);
  }
}

TEST(Matmul, ChangesTypeInItsEpilogue) {
  check_static([](Net& net, const Dims&) {
    const Value y = weighted_matmul(net, {7, 5, 19});
    return ops::reshape(ops::less(y, net.input({19})), {19, 7});
  });
}

TEST(Matmul, ReadsAndWritesPaddedRows) {
  check_static([](Net& net, const Dims&) {
    const Value hidden = ops::tanh(weighted_matmul(net, {7, 3, 512}));
    return ops::matmul(hidden, net.weights({512, 5}));
  });
}

TEST(Matmul, MakesUpAttention) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const Value x = net.input({s[0], s[1], 16});
        const auto heads = [&] {
          return ops::split_heads(ops::matmul(x, net.weights({16, 16})), 2);
        };
        const Values qkv{heads(), heads(), heads()};
        const Value mask = net.input({s[0], 1, 1, s[1]});
        return ops::merge_heads(ops::attention(qkv[0], qkv[1], qkv[2], {.bias = mask}).result);
      },
      grid({{0, 1, 2}, {0, 1, 7, 17}}), gemm);
}

TEST(Matmul, OfOtherTypesFallsBackToItsDefinition) {
  for (const DType type : {DType::I32, DType::F64}) {
    check_static(
        [&](Net& net, const Dims&) {
          const Value image = net.input({1, 4, 4, 4}, type);
          net.output(ops::conv(image, net.weights({3, 3, 2, 10}, type), square(2, 3, 1, 1), 2));
          net.output(ops::conv(image, net.weights({3, 3, 1, 4}, type), square(2, 3, 1, 1), 4));
          return ops::matmul(image, net.weights({4, 11}, type)) + 1;
        },
        {{}}, {.kernel = "elementwise"});
  }
}

TEST(Convolution, WithEachKindOfWindow) {
  for (const Window& taps :
       {square(2, 1), square(2, 1, 2), square(2, 1, 1, 1), square(2, 3), square(2, 3, 2, 1),
        square(2, 2, 3), square(2, 3, 1, 2, 2), lopsided}) {
    check_static([&](Net& net, const Dims& s) { return convolve(net, net.input(s), taps, 18); },
                 {{2, 5, 7, 5}}, gemm);
  }
}

TEST(Convolution, OfImagesOfAnySize) {
  for (const Window& taps : {square(2, 3, 1, 1), square(2, 1, 2), lopsided}) {
    check_symbolic(
        [&](Net& net, const Dims& s) { return convolve(net, net.input(join(s, {2})), taps, 5); },
        grid({{0, 2}, {0, 1, 2, 7}, {0, 1, 2, 7}}), gemm);
  }
}

TEST(Convolution, InBlocksOfRows) {
  const Options smallest_blocks{.kernel = "gemm", .l2_bytes = 1024};
  for (const Window& taps : {square(2, 3, 1, 1), square(2, 1, 2), lopsided}) {
    const Case image = [&](Net& net, const Dims& s) {
      return convolve(net, net.input(join(s, {3})), taps, 5);
    };
    // A block may hold many lines, or start and end within one.
    check_symbolic(image, {{2, 13, 15}, {1, 23, 27}, {1, 2, 300}, {1, 300, 1}}, smallest_blocks);
    check_static(image, {{1, 23, 27}}, smallest_blocks);
  }
}

TEST(Convolution, OverOneAndThreeAxes) {
  check_static(
      [](Net& net, const Dims& s) {
        return convolve(net, net.input(s), square(s.size() - 2, 3, 2, 1), 9);
      },
      {{2, 230, 3}, {1, 9, 10, 9, 2}}, {.kernel = "gemm", .l2_bytes = 1024});
}

TEST(Convolution, InGroups) {
  // The sizes are the groups, and the channels that each takes and makes.
  for (const int size : {1, 3}) {
    check_static(
        [&](Net& net, const Dims& s) {
          const Value x = net.input({2, 3, 4, s[0] * s[1]});
          const Value y = convolve(net, x, square(2, size, 1, size / 2), s[0] * s[2], s[0].value());
          return y + net.weights({y.dim(-1)});
        },
        {{3, 2, 1}, {2, 5, 17}}, gemm);
  }
}

TEST(Convolution, OfFewChannels) {
  check_static(
      [](Net& net, const Dims& s) { return convolve(net, net.input(s), square(2, 7, 2, 3), 4); },
      {{1, 18, 15, 1}, {1, 18, 15, 3}}, gemm);
}

TEST(Convolution, InBlocksOfTheDepth) {
  for (const Window& taps : {square(2, 3, 1, 1), lopsided}) {
    check_static([&](Net& net, const Dims& s) { return convolve(net, net.input(s), taps, 17); },
                 {{1, 3, 3, 7}, {1, 3, 4, 53}}, blocked);
  }
}

TEST(Convolution, TurnsWeightsThatAreInputs) {
  for (const Window& taps : {square(2, 1), square(2, 3, 1, 1), lopsided}) {
    check_static(
        [&](Net& net, const Dims& s) {
          const Value weights = net.input(join({s[0] * s[2], s[1]}, taps.size));
          const Value x = net.input({2, s[0] * s[1], 4, 5});
          net.output(
              ops::convolution(x, weights * net.input({s[1], 1, 1}), {}, taps, s[0].value()));
          return ops::convolution(x, weights, {}, taps, s[0].value());
        },
        {{1, 3, 5}, {1, 53, 70}, {2, 32, 17}}, blocked);
  }
}

TEST(Convolution, PadsAfterComputingItsInput) {
  check_static([](Net& net,
                  const Dims& s) { return convolve(net, net.input(s) + 1, square(2, 3, 1, 1), 4); },
               {{1, 4, 4, 9}}, gemm);
}

TEST(Convolution, MakesUpAResidualBlock) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        const auto layer = [&](Value x, int size) {
          const Value weights = net.weights({6, x.dim(1), size, size});
          const Value y = ops::convolution(x, weights, {}, square(2, size, 1, size / 2), 1);
          const ops::BatchNormWeights norm{net.weights({6}), net.weights({6}), net.weights({6}),
                                           ops::abs(net.weights({6}))};
          return ops::batch_norm(y, norm, 1);
        };
        const Value stem = ops::relu(layer(net.input({s[0], 3, 5, 4}), 3));
        return ops::global_average_pool(ops::relu(layer(stem, 1) + stem));
      },
      grid({{0, 1, 2}}), gemm);
}

TEST(Gemm, UpcastsWeightsOf16Bits) {
  for (const DType half : {DType::F16, DType::BF16}) {
    check_symbolic(
        [&](Net& net, const Dims& s) {
          const Value filters = ops::upcast(net.weights({3, 3, 7, 70}, half));
          net.output(ops::conv(net.input({1, s[0], 1, 14}), filters, square(2, 3, 1, 1), 2));
          return ops::matmul(net.input({s[0], 70}), ops::upcast(net.weights({70, 67}, half)));
        },
        grid({{0, 1, 2, 3, 6, 7, 9, 13}}), half == DType::F16 ? gemm : blocked);
  }
}

/// The lines of the basic block that has the most of `mnemonic`.
std::vector<std::string> hottest_block(const std::string& assembly, const std::string& mnemonic) {
  std::vector<std::vector<std::string>> blocks(1);
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    blocks.back().push_back(line);
    const bool branches = line.find(".LBB") != std::string::npos;
    if (branches) blocks.emplace_back();
  }
  return std::ranges::max(blocks, {}, [&](const std::vector<std::string>& block) {
    return std::ranges::count_if(block, testing::Matches(testing::HasSubstr(mnemonic)));
  });
}

TEST_F(MachineCode, OfAMatmulKeepsItsTileInFullRegisters) {
  using testing::HasSubstr;
  for (const auto& [name, fma, full_width, stack] :
       {std::tuple("cpu:avx2", "vfmadd", "%ymm", "%rsp"),
        std::tuple("cpu:avx512", "vfmadd", "%zmm", "%rsp"),
        std::tuple("cpu:neon", "fmla", ".4s", "[sp")}) {
    SCOPED_TRACE(name);
    const auto backend = make_backend({.target = name});
    const cpu::Microkernel tile = best_microkernel(*find_cpu(name), f32_microkernel, 256);
    Net net;
    net.output(weighted_matmul(net, {16 * tile.mr, 256, 256}));
    const Scheduled lowered = run_pipeline(std::move(net.graph), *backend, {});
    const std::vector<std::string> loop =
        hottest_block(backend->assembly(lowered.kernels.at(0).kernel), fma);
    const auto count = [&](const auto& matcher) {
      return std::ranges::count_if(loop, testing::Matches(matcher));
    };
    EXPECT_GE(count(HasSubstr(fma)), tile.mr * tile.vectors);
    EXPECT_EQ(count(testing::AllOf(HasSubstr(fma), HasSubstr(full_width))), count(HasSubstr(fma)));
    EXPECT_EQ(count(HasSubstr(stack)), 0) << testing::PrintToString(loop);
  }
}

TEST_F(MachineCode, SpillsNoVectorOverInterleavedRows) {
  const auto backend = make_backend({.target = "cpu:avx2"});
  for (const int64_t rows : {8, 10, 12}) {
    Net net;
    net.output(ops::matmul(ops::exp(net.input({rows, 256})), net.weights({256, 256})));
    const Scheduled lowered = run_pipeline(std::move(net.graph), *backend, {});
    const std::string code = backend->assembly(lowered.kernels.at(1).kernel);
    const std::vector<std::string> loop = hottest_block(code, "vfmadd");
    EXPECT_THAT(loop,
                testing::Contains(testing::HasSubstr("vfmadd")).Times(rows * interleaved_run));
    EXPECT_THAT(loop, testing::Each(testing::Not(testing::ContainsRegex("%rsp.*%ymm|%ymm.*%rsp"))));
  }
}

// A vector on the stack is not aligned. Where one straddles two pages, the loop takes half as long
// again.
TEST_F(MachineCode, SpillsNoVectorOfAPair) {
  const auto backend = make_backend({.target = "cpu:zen4"});
  Net net;
  const Value y = ops::matmul(net.input({1, 1, Dim::symbol("n"), 384}), net.weights({384, 256}));
  const Value begins = net.indices({y.dim(2)}, 1);
  net.output(ops::attention(y, y, y, {.begins = begins, .ends = begins + 2}).result);
  std::string code;
  for (const GroupKernel& each : run_pipeline(std::move(net.graph), *backend, {}).kernels) {
    if (each.kernel.name.starts_with("winograd")) code += backend->assembly(each.kernel);
  }
  const std::vector<std::string> loop = hottest_block(code, "vfmadd");
  EXPECT_THAT(loop, testing::Contains(testing::HasSubstr("vaddps")).Times(40));
  EXPECT_THAT(loop, testing::Each(testing::Not(testing::HasSubstr("%rsp"))));
}

TEST_F(MachineCode, UpcastsEachHalfWeightWithOneInstruction) {
  const char* x86_spill = "%rsp.*%.mm|%.mm.*%rsp";
  for (const auto& [name, upcast, fma, spill] :
       {std::tuple("cpu:avx2", "vcvtph2ps", "vfmadd", x86_spill),
        std::tuple("cpu:avx512", "vcvtph2ps", "vfmadd", x86_spill),
        std::tuple("cpu:neon", "fcvtl", "fmla", R"(\[sp)")}) {
    SCOPED_TRACE(name);
    const auto backend = make_backend({.target = name});
    const cpu::Microkernel tile = best_microkernel(*find_cpu(name), f32_microkernel, 256);
    Net net;
    net.output(weighted_matmul(net, {16 * tile.mr, 256, 256}));
    const Scheduled lowered =
        run_pipeline(std::move(net.graph), *backend, {.precision = Precision::FP16});
    const std::vector<std::string> loop =
        hottest_block(backend->assembly(lowered.kernels.at(0).kernel), upcast);
    const auto count = [&](const char* pattern) {
      return std::ranges::count_if(loop, testing::Matches(testing::ContainsRegex(pattern)));
    };
    EXPECT_GE(count(upcast), tile.vectors);
    EXPECT_EQ(count(upcast) * tile.mr, count(fma));
    EXPECT_EQ(count(spill), 0) << testing::PrintToString(loop);
  }
}

TEST_F(MachineCode, OfEachTemplateLinksForEachInstructionSet) {
  Net net;
  const Value image = net.input({Dim::symbol("batch"), 6, 6, 3});
  const Value pooled = ops::pool(Op::Max, convolve(net, image, square(2, 3), 19), square(2, 2, 2));
  const Value picked = ops::take(ops::softmax(pooled, {-1}), net.indices({21}, 19), -1);
  net.output(ops::cast(ops::log(picked), DType::I8));
  net.output(
      ops::apply(Op::Round, {ops::erf(ops::cast(ops::transpose_matrix(picked), DType::F64))}));

  // ELF's numbers for x86-64 and AArch64.
  for (const auto& [name, machine] : {std::pair("cpu:avx512", 62), std::pair("cpu:neon", 183)}) {
    const auto backend = make_backend({.target = name});
    const SharedBytes artifact =
        make_artifact(run_pipelines(remove_dead_nodes(net.graph), *backend, {}), *backend);
    EXPECT_EQ(static_cast<int>(read_artifact(artifact.bytes).code[18]), machine);
  }
}

}  // namespace
}  // namespace trivet::test
