// Quantised matmuls, in every integer microkernel, against the interpreter.
#include "ir/primitives/quantised.h"

#include "backend/cpu/passes/order_steps.h"
#include "driver/pipeline.h"
#include "ir/primitives/block_matmul.h"
#include "ir/primitives/hadamard.h"
#include "ir/reference/interpreter.h"
#include "kernels/codes.h"

namespace trivet::test {
namespace {

using enum DType;
using Codes = OnCpu;

const Options exact{.kernel = "integer_gemm", .tolerance = 0, .multiplies_codes = true};
const Options scaled{.kernel = "integer_gemm", .l2_bytes = 4096, .multiplies_codes = true};

Value small_scales(Net& net, const Dims& shape) { return net.weights(shape) * (1.0 / 64); }

Value integer_product(const Quantised& a, const Quantised& b) {
  const Value left = ops::dequantise(a);
  return ops::matmul(left, ops::dequantise(b));
}

TEST_F(Codes, NeverSaturate) {
  // Beside the extremes, these are the largest that each length of streak allows, and one more.
  for (const Ints& weights :
       std::vector<Ints>{{127}, {-127, 127}, {-128}, {-64}, {64, 65}, {32}, {-33}, {-16}, {17}}) {
    check_static(
        [&](Net& net, const Dims&) {
          return integer_product({net.input(drawn(U8, {7, 200}, {255}))},
                                 {ops::constant(net.graph, drawn(I8, {200, 16}, weights))});
        },
        {{}}, exact);
  }
}

/// Bell-shaped, as trained ones are, and one in `rarity` is as large as can be.
Tensor trained_codes(const Ints& shape, int64_t spread, int64_t rarity) {
  Random random(spread);
  Tensor codes(I8, shape);
  for (int8_t& code : codes.values<int8_t>()) {
    int64_t sum = 0;
    for (int i = 0; i < 4; ++i) sum += random.between(-spread, spread);
    code = static_cast<int8_t>(random.one_in(rarity) ? random.pick(Ints{-128, 127}) : sum);
  }
  return codes;
}

TEST_F(Codes, StayExactWhereTheirStepsAreReordered) {
  for (const int64_t spread : {4, 13, 20}) {
    const Case layer = [&](Net& net, const Dims& s) {
      const Value weights = ops::constant(net.graph, trained_codes({1598, 35}, spread, 3000));
      return integer_product({net.input(drawn(U8, {s[0].value(), 1598}, {0, 254, 255, 255}))},
                             {weights});
    };
    check_static(layer, {{1}, {7}}, exact);
  }
}

TEST_F(Codes, MayBeAsFewAsOneStepOfOneColumn) {
  // Without VNNI, up to four such weights would have an order of one element.
  const Case layer = [](Net& net, const Dims& s) {
    const Value weights = ops::constant(net.graph, drawn(I8, {s[0].value(), s[1].value()}, {64}));
    return integer_product({net.input({7, s[0]}, U8)}, {weights});
  };
  check_static(layer, grid({{2, 4, 5}, {1, 3}}), exact);
}

TEST(OrderedSteps, MakeTheLongestStreaksThatCostLittleMemory) {
  for (const auto& [spread, streak] : {std::pair(13, 4), std::pair(19, 2)}) {
    const Tensor codes = trained_codes({768, 64}, spread, 20000);
    const auto ordered = cpu::order_steps(Constant(codes), 16);
    ASSERT_TRUE(ordered);
    EXPECT_EQ(ordered->streak, streak);
    EXPECT_LE(ordered->panels.size() + 2 * ordered->order.size(), 1.1 * codes.size());
  }
  EXPECT_FALSE(cpu::order_steps(Constant(drawn(I8, {768, 64}, {127})), 16));
}

TEST_F(Codes, OfEitherSignHaveZerosByRowAndColumn) {
  for (const auto& [rows, columns] : {std::pair(U8, I8), std::pair(I8, U8)}) {
    const Case layer = [&](Net& net, const Dims& s) {
      const Quantised a{net.input({s[0], 37}, rows), net.input({s[0], 1}, rows)};
      return integer_product(a, {constant_codes(net, columns, {37, 19}, 0, 255),
                                 constant_codes(net, columns, {19}, 0, 255)});
    };
    check_symbolic(layer, {{0}, {1}, {13}}, exact);
  }
}

TEST_F(Codes, MayBothBeComputed) {
  const Case heads = [](Net& net, const Dims& s) {
    const Quantised a{net.input({2, 5, s[0]}, U8), net.input({}, U8)};
    return integer_product(a, {net.input({2, s[0], s[1]}, U8), net.input({2, 1, s[1]}, U8)});
  };
  check_symbolic(heads, {{0, 3}, {3, 1}, {70, 67}}, exact);
}

TEST_F(Codes, AreScaledInTheEpilogue) {
  const Case layer = [](Net& net, const Dims& s) {
    const Quantised a{net.input({s[0], 148}, U8), net.input({s[0], 1}, U8),
                      net.input({s[0], 1}) * (1.0 / 64)};
    const Quantised w{constant_codes(net, I8, {148, 64}, -64, 64), {}, small_scales(net, {64})};
    return integer_product(a, w) + net.weights({64}) + net.input({s[0], 64});
  };
  check_symbolic(layer, {{1}, {2}, {29}}, scaled);
}

/// [k, n], with a zero and a scale for each block. Without zeros, the codes are signed.
/// A small matrix is folded to whole bytes, so it takes a large one to test narrower codes.
Quantised in_blocks(Net& net, int64_t bits, int64_t k, int64_t n, int64_t block, bool has_zeros) {
  const DType type = has_zeros ? U8 : I8;
  const int64_t blocks = ceil_div(Dim(k), block).value();
  const Value bytes = constant_codes(net, type, {n, ceil_div(Dim(k * bits), 8).value()}, 0, 255);
  const Value codes = ops::slice_axis(ops::unpack_bits(bytes, bits), 1, 0, 1, k);
  const Value zeros =
      has_zeros ? constant_codes(net, U8, {blocks, n}, 0, (1 << bits) - 1) : Value();
  return {ops::transpose(codes, {1, 0}), zeros, small_scales(net, {blocks, n}), {block, 1}};
}

TEST_F(Codes, InBlocksMeetFloatRows) {
  for (const Ints& form : std::vector<Ints>{{4, 475, 16, 1}, {8, 96, 48, 1}, {2, 40, 64, 0}}) {
    const Case layer = [&](Net& net, const Dims& s) {
      const Value weights =
          ops::dequantise(in_blocks(net, form[0], form[1], 19, form[2], form[3] != 0));
      return ops::matmul(net.input({s[0], form[1]}), weights);
    };
    check_symbolic(layer, {{1}, {14}}, {.kernel = "gemm", .l2_bytes = 4096});
  }
}

TEST_F(Codes, InBlocksMeetRowsInThoseBlocks) {
  for (const Ints& form : std::vector<Ints>{{4, 470, 32, 1}, {4, 1024, 512, 0}, {8, 96, 16, 0}}) {
    const int64_t k = form[1];
    const int64_t block = form[2];
    const Case layer = [&](Net& net, const Dims& s) {
      const Value rows = ops::round_blocks(net.input({s[0], k}), block);
      return ops::matmul(rows,
                         ops::dequantise(in_blocks(net, form[0], k, 19, block, form[3] != 0)));
    };
    check_symbolic(layer, {{1}, {14}}, scaled);
  }
}

TEST_F(Codes, CanBeLoweredAgainFromTheirListing) {
  Net net;
  const Value rows = ops::round_blocks(net.input({3, 512}), 32);
  net.output(ops::matmul(rows, ops::dequantise(in_blocks(net, 4, 512, 19, 32, true))));
  net.output(ops::matmul(net.input({3, 40}), ops::dequantise(in_blocks(net, 4, 40, 9, 16, false))));
  net.output(
      integer_product({net.input({3, 37}, U8)}, {constant_codes(net, U8, {37, 19}, 0, 255)}));
  const Value reordered = ops::constant(net.graph, trained_codes({250, 11}, 12, 500));
  net.output(integer_product({net.input({3, 250}, U8)}, {reordered}));
  const std::vector<Tensor> inputs = net.sample_inputs();
  const std::vector<Tensor> expected = interpret(net.graph, inputs);
  for (const auto& backend : backends(0, true)) {
    const Graph lowered = run_graph_passes(remove_dead_nodes(net.graph), *backend, {});
    const std::vector<Tensor> interpreted = interpret(lowered, inputs);
    for (size_t i = 0; i < expected.size(); ++i)
      EXPECT_TRUE(agree(interpreted[i], expected[i], rounding));
    const Graph read = parse_graph(to_text(lowered, {.max_elements = max_dim}), find_primitive);
    const Compiled again(read, *backends()[1], 3);
    EXPECT_TRUE(again.gives(inputs, expected, rounding));
    EXPECT_TRUE(again.uses("integer_gemm"));
  }
}

TEST(QuantisedTables, AreDecodedWhereTheyAreLookedUp) {
  const Case lookup = [](Net& net, const Dims& s) {
    const Value indices = ops::broadcast_to(net.indices({s[0], 1}, 48), {s[0], 35});
    return ops::gather(ops::dequantise(in_blocks(net, 4, 48, 35, 16, false)), {indices}, {-1, 1});
  };
  check_symbolic(lookup, {{0}, {5}});
}

TEST_F(Codes, AreMadeByTheKernelOfTheNorm) {
  const Case norm = [](Net& net, const Dims& s) {
    // Whole numbers and a power of two keep all exact, so that no code can round the other way.
    const Value x = ops::cast(net.input(s, I8), F32);
    const Value y = x - ops::reduce(Op::Add, x, {-1}) * 0.25;
    const Quantised rows = ops::quantise_rows(y);
    for (const Value result : {y, rows.scale, rows.zero}) net.output(result);
    return rows.codes;
  };
  check_symbolic(norm, {{0, 9}, {3, 1}, {2, 70}, {5, 131}}, {.kernel = "reduce", .tolerance = 0});
  Net net;
  net.output(norm(net, {5, 70}));
  EXPECT_EQ(run_pipeline(remove_dead_nodes(net.graph), *backends()[0], {}).groups.size(), 1);
}

TEST(QuantisedRows, AreRotatedInRegistersAsTheyAreDefined) {
  const Case rotated = [](Net& net, const Dims& s) {
    const Value x = net.input(s);
    const Value y = x - ops::reduce(Op::Max, x, {-1});
    const Value z = net.graph.add(prim::hadamard, {y, net.weights({s[1]})});
    net.output(ops::reduce(Op::Max, z, {-1}));
    return z;
  };
  check_static(rotated, {{11, 128}, {3, 48}}, {.tolerance = 0});
}

TEST(QuantisedRows, InBlocksAreWithinHalfAStep) {
  const Case error = [](Net& net, const Dims& s) {
    const Value x = net.input({s[0], 70});
    const Value rounded = ops::round_blocks(x, 32);
    const Value off = ops::apply(Op::Abs, {rounded - x});
    return ops::apply(Op::Less, {off, ops::scalar_like(x, 0.5001 / 127)});
  };
  Net net;
  net.output(error(net, {9}));
  for (const auto& backend : backends()) {
    const Tensor all_near = Compiled(net.graph, *backend, 3).run(net.sample_inputs()).at(0);
    EXPECT_THAT(all_near.values<bool>(), testing::Each(true));
  }
}

}  // namespace
}  // namespace trivet::test
