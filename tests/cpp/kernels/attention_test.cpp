// Attention as one kernel, and the packing of operands that are not constants.
#include "ops/nn/attention.h"

#include "ir/primitives/quantised.h"
#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

const Options one_kernel{.kernel = "attention"};

/// Heads of `width` that lie side by side, as a dense layer leaves them.
Value heads(Net& net, const Dim& length, int64_t count, int64_t width) {
  return ops::split_heads(net.input({2, length, count * width}), count);
}

TEST(Attention, TakesAnyNumberOfQueriesAndKeys) {
  const Case masked = [](Net& net, const Dims& n) {
    const Value query = heads(net, n[0], 2, 16);
    const Value key = heads(net, n[1], 2, 16);
    const Value value = heads(net, n[1], 2, 20);
    const Value bias = net.input({2, 1, 1, n[1]});
    return ops::merge_heads(ops::attention(query, key, value, {.bias = bias}).result);
  };
  check_symbolic(masked, grid({{0, 1, 5, 7, 49, 100}, {0, 1, 7, 16, 33, 65}}), one_kernel);
  check_static(masked, {{1, 2}, {13, 47}, {50, 64}}, one_kernel);
}

TEST(Attention, TakesAnyWidthOfHead) {
  const Case plain = [](Net& net, const Dims& n) {
    const Value query = net.input({1, 2, 7, n[0]});
    const Value key = net.input({1, 2, 19, n[0]});
    return ops::attention(query, key, net.input({1, 2, 19, n[1]}), {.scale = 0.3}).result;
  };
  check_symbolic(plain, grid({{0, 1, 9, 16, 35}, {0, 1, 17, 70}}), one_kernel);
  check_static(plain, {{1, 3}, {3, 1}, {26, 26}, {64, 64}}, one_kernel);
}

TEST(Attention, CutsTheQueriesAlikeForTilesOfDifferentShapes) {
  const Case plain = [](Net& net, const Dims& n) {
    const Value query = net.input({1, 1, n[0], 4});
    const Value key = net.input({1, 1, n[1], 4});
    return ops::attention(query, key, net.input({1, 1, n[1], n[2]}), {}).result;
  };
  check_static(plain, {{49, 16, 8}, {64, 8, 16}, {200, 16, 8}, {49, 49, 32}, {77, 32, 64}},
               one_kernel);
}

TEST(Attention, SharesKeysAmongHeadsAndGivesZerosWhereNoKeyIsSeen) {
  const Case grouped = [](Net& net, const Dims& n) {
    const Value places = ops::iota(net.graph, n[0]);
    const Value earlier = ops::apply(Op::Less, {places, ops::unsqueeze(places, {1})});
    const Value query = heads(net, n[0], 4, 8);
    const Value key = heads(net, n[0], 2, 8);
    return ops::attention(query, key, heads(net, n[0], 2, 8), {.visible = earlier, .cap = 2})
        .result;
  };
  check_symbolic(grouped, {{1}, {11}, {30}}, one_kernel);
  check_static(grouped, {{11}}, one_kernel);
}

TEST(Attention, MergesTheSegmentsOfLongRows) {
  const Case plain = [](Net& net, const Dims& n) {
    const Value key = heads(net, n[1], 1, 8);
    return ops::attention(heads(net, n[0], 2, 8), key, heads(net, n[1], 1, 16), {}).result;
  };
  check_symbolic(plain, {{1, 255}, {3, 256}, {1, 257}, {30, 600}}, one_kernel);
}

TEST(Attention, SeesOnlyTheKeysWithinItsReach) {
  using Limit = std::optional<int64_t>;
  for (const auto& [before, after] :
       std::vector<std::pair<Limit, Limit>>{{{}, 0}, {70, 0}, {0, 3}, {5, {}}}) {
    const ops::AttentionOptions reach{.before = before, .after = after};
    const Case windowed = [&](Net& net, const Dims& n) {
      const Value key = net.input({1, 1, n[1], 4});
      return ops::attention(net.input({1, 2, n[0], 4}), key, net.input({1, 1, n[1], 5}), reach)
          .result;
    };
    check_symbolic(windowed, {{1, 1}, {3, 0}, {17, 17}, {9, 40}, {40, 9}, {340, 340}}, one_kernel);
  }
}

TEST(Attention, TakesEachSequencesStartAndLengthAsData) {
  const Case ragged = [](Net& net, const Dims& n) {
    // Some are negative, and some lie past the keys.
    const Value starts = net.indices({6}, n[1] + 2) + ops::dim_like(net.indices({6}, 1), n[1] / 2);
    const ops::AttentionOptions reach{
        .before = 300, .after = 0, .starts = starts, .lengths = net.indices({6}, n[1] + 9) * 2};
    const Value key = net.input({6, 1, n[1], 4});
    return ops::attention(net.input({6, 3, n[0], 4}), key, net.input({6, 1, n[1], 16}), reach)
        .result;
  };
  check_symbolic(ragged, {{1, 0}, {1, 5}, {4, 70}, {1, 600}, {20, 300}}, one_kernel);
}

/// They are in no order. Some are empty, some are negative, and some reach past the keys.
ops::AttentionOptions any_ranges(Net& net, const Dim& queries, const Dim& keys) {
  const Value middles = net.indices({queries}, keys / 2 + 9);
  const Value begins = middles + ops::dim_like(middles, keys / 2);
  return {.begins = begins, .ends = begins + net.indices({queries}, 200) + 150};
}

TEST(Attention, TakesEachQuerysRangeAsData) {
  const Case packed = [](Net& net, const Dims& n) {
    const Value key = heads(net, n[1], 1, 4);
    const Value query = heads(net, n[0], 5, 4);
    return ops::attention(query, key, heads(net, n[1], 1, 16), any_ranges(net, n[0], n[1])).result;
  };
  check_symbolic(packed, {{0, 3}, {1, 0}, {1, 5}, {4, 70}, {3, 600}, {21, 300}}, one_kernel);
  check_static(packed, {{11, 40}, {5, 520}}, one_kernel);
}

/// Of sequences that lie end to end, and have `length` keys each, but for the last.
ops::AttentionOptions end_to_end(Value like, const Dim& total, int64_t length) {
  const Value rows = ops::iota(like.graph(), total);
  const Value begins = rows / ops::dim_like(rows, length) * ops::dim_like(rows, length);
  return {.begins = begins, .ends = begins + ops::dim_like(rows, length)};
}

TEST(Attention, TakesSequencesThatArePackedEndToEnd) {
  for (const auto& [length, width] : {std::pair(1, 4), {7, 20}, {33, 32}, {150, 6}}) {
    const Case packed = [&](Net& net, const Dims& n) {
      const Value key = heads(net, n[0], 1, width);
      ops::AttentionOptions options = end_to_end(key, n[0], length);
      options.bias = net.input({n[0]});
      return ops::attention(heads(net, n[0], 2, width), key, heads(net, n[0], 1, width), options)
          .result;
    };
    check_symbolic(packed, {{0}, {1}, {17}, {161}}, one_kernel);
  }
}

TEST(Attention, TakesWindowsWithinPackedSequences) {
  using Limit = std::optional<int64_t>;
  for (const auto& [before, after] : {std::pair<Limit, Limit>({}, 0), {3, 3}, {130, {}}}) {
    const Case windowed = [&](Net& net, const Dims& n) {
      const Value key = heads(net, n[0], 1, 4);
      ops::AttentionOptions options = end_to_end(key, n[0], 171);
      options.before = before;
      options.after = after;
      return ops::attention(heads(net, n[0], 1, 4), key, heads(net, n[0], 1, 5), options).result;
    };
    check_symbolic(windowed, {{2}, {190}}, one_kernel);
  }
}

TEST(Attention, KeepsAnInfiniteValueFromOtherSequences) {
  const Case two_texts = [](Net& net, const Dims&) {
    const Tensor values = Constant(vector_of(DType::F32, {1})).stretched({512 * 16}).load();
    values.values<float>()[16] = INFINITY;
    const ops::AttentionOptions options{.begins = net.input(vector_of(DType::I64, {0, 256})),
                                        .ends = net.input(vector_of(DType::I64, {3, 259}))};
    const Value key = net.input({1, 1, 512, 4});
    const Value value = ops::reshape(net.input(values), {1, 1, 512, 16});
    const Value all = ops::attention(net.input({1, 2, 2, 4}), key, value, options).result;
    const Value is_second = ops::reshape(net.input(vector_of(DType::Bool, {0, 1})), {2, 1});
    return ops::apply(Op::Select, {is_second, all, ops::scalar_like(all, 0)});
  };
  check_static(two_texts);
}

TEST(Attention, PassesOnAnInfiniteValueFromAnyPartOfALongRow) {
  for (const size_t key : {0, 127, 511}) {
    check_static([&](Net& net, const Dims&) {
      const Tensor values = Constant(vector_of(DType::F32, {1})).stretched({512}).load();
      values.values<float>()[key] = INFINITY;
      const Value query = net.input({1, 1, 1, 4});
      const Value keys = net.input({1, 1, 512, 4});
      return ops::attention(query, keys, ops::reshape(net.input(values), {1, 1, 512, 1}), {})
          .result;
    });
  }
}

TEST(Attention, FindsItsKeysInTheListedPages) {
  const Case paged = [](Net& net, const Dims& n) {
    ops::AttentionOptions options = any_ranges(net, n[0], 3 * keys_per_page);
    options.pages = net.input(vector_of(DType::I64, {2, 0, -1}));
    const Value key = net.input({1, 2, n[1], 4});
    return ops::attention(net.input({1, 4, n[0], 4}), key, net.input({1, 2, n[1], 5}), options)
        .result;
  };
  check_symbolic(paged, {{1, 1024}, {26, 1280}}, one_kernel);
}

TEST(Attention, SeesItsRowsInAnotherShapeAndRunsAnEpilogue) {
  const Case folded = [](Net& net, const Dims& n) {
    const Value query = net.input({6, n[0], 8}) * 0.5;
    const Value products = ops::matmul(query, net.input({6, 8, n[0]}));
    const Value scores = ops::reshape(products, {2, 3, n[0], n[0]}) + net.input({3, n[0], n[0]});
    const Value weights = ops::reshape(ops::softmax(scores, {-1}), {6, n[0], n[0]});
    return ops::tanh(ops::matmul(weights, net.input({6, n[0], 8})) + net.input({6, n[0], 8}));
  };
  check_symbolic(folded, {{1}, {9}, {50}}, one_kernel);
  check_static(folded, {{9}}, one_kernel);
}

TEST(Attention, LeavesScoresThatAreReadAcrossRows) {
  check_static([](Net& net, const Dims&) {
    const Value scores = ops::matmul(net.input({2, 9, 4}), net.input({2, 4, 9}));
    const Value transposed = ops::softmax(ops::transpose_matrix(scores), {-1});
    const Value other = ops::matmul(net.input({2, 9, 4}), net.input({2, 4, 9}));
    net.output(ops::matmul(ops::softmax(other, {-2}), net.input({2, 9, 4})));
    return ops::matmul(transposed, net.input({2, 9, 4}));
  });
}

Value dequantised(Value codes, int zero, double scale) {
  return ops::dequantise({codes, ops::scalar_like(codes, zero),
                          ops::scalar_like(ops::cast(codes, DType::F32), scale)});
}

/// It has no exp, so that every step is exact.
Case attention_of_codes(int64_t width) {
  return [=](Net& net, const Dims& n) {
    const auto codes = [&](const Dim& length, DType type, int zero) {
      return dequantised(ops::split_heads(net.input({2, length, 2 * width}, type), 2), zero, 0.5);
    };
    const Value query = codes(n[0], DType::U8, 255);
    const Value scores = ops::matmul(query, ops::transpose_matrix(codes(n[1], DType::I8, -128)));
    const Value steps = (scores - ops::reduce(Op::Max, scores, {-1})) * 0x1p-6 + 255.0;
    const Value weights = dequantised(ops::quantise(steps, {}, DType::U8), 3, 0.25);
    return ops::matmul(weights, codes(n[1], DType::U8, 0));
  };
}

TEST_F(OnCpu, AttentionMultipliesCodesExactly) {
  const Options exact{.kernel = "attention", .tolerance = 0, .multiplies_codes = true};
  check_symbolic(attention_of_codes(34), grid({{0, 1, 7, 50}, {1, 2, 17, 64, 65}}), exact);
  check_static(attention_of_codes(5), {{7, 33}}, exact);
}

TEST_F(OnCpu, AttentionMayRoundToBfloat16BesideIntegerLayers) {
  const Case masked = [](Net& net, const Dims& n) {
    const Value query = heads(net, n[0], 2, 34);
    const Value key = heads(net, n[1], 2, 34);
    const Value value = heads(net, n[1], 2, 20);
    return ops::attention(query, key, value, {.bias = net.input({2, 1, 1, n[1]})}).result;
  };
  const Options rounded{.kernel = "attention",
                        .tolerance = 0x1p-6,
                        .multiplies_codes = true,
                        .precision = Precision::INT8};
  check_symbolic(masked, grid({{1, 7, 50}, {0, 1, 2, 17, 64, 1025}}), rounded);
}

/// Wide enough for each kernel to write the layout that the next one reads.
TEST(Blockings, CarryAWholeLayer) {
  const Case layer = [](Net& net, const Dims& n) {
    const auto dense = [&](Value x, int64_t columns) {
      return ops::matmul(x, net.weights({x.dim(-1), columns})) * 0.1 + net.weights({columns});
    };
    const auto norm = [&](Value x) {
      return ops::layer_norm(x, net.weights({256}), net.weights({256}), -1, 1e-5).result;
    };
    const Value x = norm(net.input({n[0], n[1], 256}));
    const Value query = ops::split_heads(dense(x, 256), 4);
    const Value key = ops::split_heads(dense(x, 256), 4);
    const Value mixed = ops::attention(query, key, ops::split_heads(dense(x, 256), 4), {}).result;
    const Value y = norm(dense(ops::merge_heads(mixed), 256) + x);
    return dense(ops::relu(dense(y, 264)), 256) + y;
  };
  const Options small_cache{.kernel = "attention", .l2_bytes = 64 << 10};
  check_symbolic(layer, {{0, 3}, {2, 0}, {1, 1}, {1, 7}, {5, 11}}, small_cache);
  check_static(layer, {{2, 7}}, small_cache);
}

TEST(Panels, AreTransposedInRegistersWhereColumnsLieAlongTheDepth) {
  const Case product = [](Net& net, const Dims& n) {
    return ops::matmul(net.input({3, n[0]}), ops::transpose_matrix(net.input({n[1], n[0]}) * 2.0));
  };
  const Options small_cache{.kernel = "gemm", .l2_bytes = 32 << 10};
  check_symbolic(product, grid({{0, 1, 7, 16, 17, 100}, {1, 7, 16, 67}}), small_cache);
  check_static(product, {{32, 16}, {100, 21}}, small_cache);
}

}  // namespace
}  // namespace trivet::test
