// Weights in every kind of BlockFormat, on every instruction set, against the interpreter.
#include "driver/pipeline.h"
#include "ir/primitives/block_weights.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/quant/gguf.h"
#include "ops/quant/gguf_formats.h"
#include "ops/quant/gguf_weights.h"

namespace trivet::test {
namespace {

using enum DType;
using Blocks = OnCpu;

const Options in_integers{.kernel = "integer_gemm", .multiplies_codes = true};

const std::vector<std::string_view> gguf_names{
    "q1_0", "q2_0", "q4_0", "q4_1", "q5_0", "q5_1",   "q8_0",   "q8_1",  "q2_k",
    "q3_k", "q4_k", "q5_k", "q6_k", "q8_k", "iq4_nl", "iq4_xs", "tq2_0", "mxfp4"};

BlockFormat gguf(std::string_view name) { return ops::find_gguf_format(name)->values; }

/// Random parameters, and codes that are random too unless they are all `code`.
BlockWeights made_up(const BlockFormat& format, int64_t columns, int64_t depth,
                     std::optional<uint8_t> code = {}) {
  const auto write = [=](const GroupWriter& to, int64_t column, int64_t group) {
    Random random(column * 1000 + group);
    const BlockLayout& layout = to.layout;
    const auto fill = [&](const BlockLayout::Parameter& which, int64_t most, double unit) {
      for (int64_t k = 0; which && k < layout.group; k += which.period) {
        const Tensor value(which.type, {});
        const auto steps = static_cast<double>(random.between(std::min(-most, 0L), std::abs(most)));
        write_element(value, 0, make_scalar(which.type, steps * unit));
        to.set(which, k, value.data());
      }
    };
    const int64_t greatest = (1 << format.bits) - 1;
    const double unit = (format.super_block ? 1e-5 : 1e-3) / static_cast<double>(greatest);
    for (const auto& which : {layout.scales, layout.minima}) fill(which, 999, unit);
    for (const auto& which : {layout.multipliers, layout.minimum_multipliers})
      fill(which, format.nibbles ? -255 : 127, 1);
    if (format.zero_bits > 4) fill(layout.zeros, -greatest, 1);
    for (int64_t k = 0; k < layout.group; k += BlockLayout::run) {
      std::array<uint8_t, BlockLayout::run> run{};
      for (uint8_t& each : run) each = code.value_or(random.between(0, greatest));
      to.set_codes(k, run);
    }
  };
  return BlockWeights::make({format, columns, depth},
                            [=] { return BlockWeights::WriteGroup(write); });
}

Value times(Value rows, const BlockWeights& weights) {
  return ops::matmul(rows, ops::transpose(weights.add_to(rows.graph()), {1, 0}));
}

/// Between them, they have every field of a format, and every way to multiply.
std::vector<BlockFormat> formats() {
  std::vector<BlockFormat> all{{.bits = 4, .mantissa = 7, .zero_bits = 4},
                               {.bits = 4, .block = 128, .mantissa = 23, .zero_bits = 8}};
  for (const char* name : {"q8_0", "q5_0", "q4_k", "q6_k", "q2_k", "iq4_nl"})
    all.push_back(gguf(name));
  return all;
}

TEST_F(Blocks, MeetRoundedRows) {
  for (const BlockFormat& format : formats()) {
    const Case layer = [&](Net& net, const Dims& s) {
      return times(ops::round_blocks(net.input({s[0], 512}), 32), made_up(format, 35, 512));
    };
    check_static(layer, {{1}, {11}}, in_integers);
  }
}

TEST_F(OnGpu, DecodesBlocksInEachRun) {
  for (const char* name : {"q8_0", "q4_k", "q6_k", "iq4_nl"}) {
    check_static([&](Net& net, const Dims&) {
      return times(ops::round_blocks(net.input({3, 256}), 32), made_up(gguf(name), 9, 256));
    });
  }
}

TEST_F(Blocks, MeetAnyNumberOfRows) {
  const Case layer = [](Net& net, const Dims& s) {
    const Value rows = ops::round_blocks(net.input({1, s[0], 70}), 32);
    return times(rows, made_up(gguf("q4_1"), 64, 70)) + net.input({1, s[0], 64});
  };
  check_symbolic(layer, {{0}, {1}, {2}, {3}, {4}, {5}, {6}, {7}, {67}, {140}}, in_integers);
}

TEST_F(Blocks, MeetRowsThatAreRoundedInTheirOwnBlocks) {
  for (const int64_t block : {16, 96}) {
    const Case layer = [&](Net& net, const Dims&) {
      const BlockFormat format{.bits = 4, .block = block, .zero = 8};
      return times(ops::round_blocks(net.input({5, 208}), block), made_up(format, 9, 208));
    };
    check_static(layer, {{}}, in_integers);
  }
}

TEST_F(Blocks, MeetFloatRows) {
  std::vector<BlockFormat> all = formats();
  all.push_back({.block = 48, .zero_bits = 32, .rounded = true});
  for (const BlockFormat& format : all) {
    const Case layer = [&](Net& net, const Dims& s) {
      return times(net.input({s[0], 512}), made_up(format, 70, 512));
    };
    check_static(layer, {{7}}, {.kernel = "gemm", .l2_bytes = 4096});
  }
}

TEST_F(Blocks, NeverSaturate) {
  for (const int64_t bits : {4, 5, 6, 7, 8}) {
    const Case layer = [&](Net& net, const Dims&) {
      const Value rows = ops::broadcast_to(net.input({4, 1}), {4, 128});
      return times(ops::round_blocks(rows, 64),
                   made_up({.bits = bits, .block = 64}, 32, 128, (1 << bits) - 1));
    };
    check_static(layer, {{}}, in_integers);
  }
}

Value gated(Net& net, const Dims& s) {
  const Value rows = ops::round_blocks(net.input({s[0], 64}), 32);
  const Value gate = ops::apply(Op::Tanh, {times(rows, made_up(gguf("q5_0"), 40, 64))});
  return gate * times(rows, made_up(gguf("q5_0"), 40, 64, 3));
}

TEST_F(Blocks, OfAGateShareAKernel) {
  check_symbolic(gated, {{1}, {8}}, in_integers);
  Net net;
  net.output(gated(net, {5}));
  EXPECT_EQ(run_pipeline(remove_dead_nodes(net.graph), *backends()[0], {}).groups.size(), 1);
}

TEST_F(Blocks, GiveARowTheSameBitsAmongAnyOthers) {
  Net net;
  const Value x = net.input({Dim::symbol("rows"), 256});
  net.output(times(ops::round_blocks(x, 32), made_up(gguf("q4_k"), 32, 256)));
  const Tensor all = net.sample_inputs({{x.dim(0), 13}})[0];
  const auto first = [](const Tensor& matrix, int64_t rows) {
    return Constant(matrix).sliced({0, 0}, {1, 1}, {rows, matrix.shape()[1]}).load();
  };
  for (const auto& backend : backends(0, true)) {
    const Compiled layer(net.graph, *backend, 3);
    const Tensor expected = layer.run({all})[0];
    for (const int64_t rows : {1, 2, 3, 6, 8})
      EXPECT_TRUE(same_bits(layer.run({first(all, rows)})[0], first(expected, rows)));
  }
}

TEST(BlockTables, AreUnpackedWhereTheyAreLookedUp) {
  for (const char* name : {"q6_k", "iq4_nl"}) {
    const Case lookup = [&](Net& net, const Dims& s) {
      const Value indices = ops::broadcast_to(net.indices({s[0], 1}, 48), {s[0], 256});
      return ops::gather(made_up(gguf(name), 48, 256).add_to(net.graph), {indices}, {-1, 1});
    };
    check_static(lookup, {{5}});
  }
}

TEST(GgufWeights, KeepTheirExactValuesInAboutTheirBytes) {
  for (const std::string_view name : gguf_names) {
    const ops::GgufFormat& format = *ops::find_gguf_format(name);
    const Tensor bytes(U8, {64, 512 / format.elements() * format.bytes});
    Random random(format.bytes);
    for (uint8_t& byte : bytes.values<uint8_t>()) byte = random.between(0, 255);
    Graph graph;
    const Value packed = ops::gguf_weights(graph, Constant(bytes), name, 512);
    graph.output("packed", packed);
    graph.output("plain",
                 ops::decode_gguf(ops::reshape(ops::constant(graph, bytes), {bytes.size()}), name,
                                  {64, 512}));
    const std::vector<Tensor> both = interpret(graph, {});
    EXPECT_TRUE(agree(both[0], both[1], 0)) << name;
    EXPECT_LE(packed->operands[0]->constant.bytes(), 1.06 * bytes.size()) << name;
  }
}

}  // namespace
}  // namespace trivet::test
