// GEMMs of two 16-bit operands, which a GPU gives to its tensor cores, and the shapes at
// which it changes its tiles.
#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/attention.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using TensorCores = OnGpu;
using Tiles = OnGpu;

const Options gemm{.kernel = "gemm"};
const Options small_gemm{.kernel = "gemm", .multiprocessors = 2};

/// Matmuls of these are exact in float32, so the usual tolerance holds.
Value halves(Net& net, const Dims& shape, DType type = DType::F16) {
  return ops::upcast(net.input(shape, type));
}

Value half_weights(Net& net, const Dims& shape, DType type = DType::F16) {
  return ops::upcast(net.weights(shape, type));
}

TEST_F(TensorCores, MultiplyByPackedWeights) {
  for (const DType type : {DType::F16, DType::BF16}) {
    const Case layer = [&](Net& net, const Dims& s) {
      const Value y =
          ops::matmul(halves(net, {s[0], s[1]}, type), half_weights(net, {s[1], s[2]}, type));
      return ops::relu(y + net.weights({s[2]})) + halves(net, {s[0], s[2]}, type);
    };
    check_static(layer, {{33, 72, 70}, {17, 131, 37}}, gemm);
  }
}

TEST_F(TensorCores, TakeAnyNumberOfRows) {
  check_symbolic(
      [](Net& net, const Dims& s) {
        return ops::matmul(halves(net, {s[0], 200}), half_weights(net, {200, 24}));
      },
      grid({around({16, 64, 256})}), gemm);
}

/// On sm_90: one warpgroup or two, a ring that comes round, and several waves of blocks.
TEST_F(TensorCores, MultiplyInWarpgroups) {
  const auto layer = [](DType type) -> Case {
    return [=](Net& net, const Dims& s) {
      const Value y =
          ops::matmul(halves(net, {s[0], s[1]}, type), half_weights(net, {s[1], s[2]}, type));
      return ops::relu(y + net.weights({s[2]})) + halves(net, {s[0], s[2]}, type);
    };
  };
  check_static(layer(DType::F16),
               {{60, 68, 90}, {60, 1000, 30}, {120, 72, 190}, {120, 330, 500}, {300, 40, 250}},
               small_gemm);
  check_static(layer(DType::BF16), {{120, 72, 30}}, small_gemm);
}

TEST_F(TensorCores, TakeRowsThatAreRoundedOnTheWayIn) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value x = ops::cast(net.input({s[0], s[1]}), DType::F16);
        return ops::matmul(ops::upcast(x), half_weights(net, {s[1], s[2]}));
      },
      {{14, 136, 24}, {120, 72, 90}}, small_gemm);
}

TEST_F(TensorCores, ReadEitherLayoutOfBothOperands) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value a = halves(net, {2, s[0], s[1]});
        const Value b = halves(net, {2, s[1], s[2]});
        net.output(ops::matmul(a, b));
        net.output(ops::matmul(a, ops::transpose_matrix(halves(net, {2, s[2], s[1]}))));
        return ops::matmul(ops::transpose_matrix(halves(net, {2, s[1], s[0]})), b);
      },
      {{24, 40, 24}}, gemm);
}

TEST_F(TensorCores, Convolve) {
  const Window taps{{3, 2}, {2, 1}, {1, 2}, {1, 2}, {2, 0}};
  // The sizes are the groups, and the channels that each takes and makes.
  check_static(
      [&](Net& net, const Dims& s) {
        const Value filters = half_weights(net, {3, 2, s[1], s[0] * s[2]});
        return ops::conv(halves(net, {2, 6, 5, s[0] * s[1]}), filters, taps, s[0].value());
      },
      {{2, 24, 20}, {1, 3, 232}, {2, 3, 24}, {2, 12, 24}}, gemm);
}

TEST_F(TensorCores, Attend) {
  const Case attention = [](Net& net, const Dims& s) {
    const auto heads = [&](const Dim& length) {
      return ops::split_heads(halves(net, {1, length, 48}), 2);
    };
    const Value query = heads(s[0]);
    const Value scores = ops::matmul(query, ops::transpose_matrix(heads(s[1])));
    // Whole numbers are weights that rounding cannot change.
    const Value top = ops::reduce(Op::Max, scores + net.input({s[1]}), {-1});
    const Value near = ops::cast(ops::less(top - 2.5, scores), DType::F16);
    return ops::matmul(ops::upcast(near), heads(s[1]));
  };
  check_symbolic(attention, {{1, 2}, {17, 128}, {3, 129}, {18, 300}}, {.kernel = "attention"});
  check_static(attention, {{20, 68}}, {.kernel = "attention"});
}

/// Weights that are rounded to float16, or to bfloat16, are off by up to half of these.
const Options f16_weights{
    .kernel = "attention", .tolerance = 0x1p-10, .precision = Precision::FP16};
const Options bf16_weights{
    .kernel = "attention", .tolerance = 0x1p-7, .precision = Precision::BF16};

TEST_F(TensorCores, TakeASoftmaxATileOfKeysAtATime) {
  const auto masked = [](DType type, int64_t width) -> Case {
    return [=](Net& net, const Dims& s) {
      const auto heads = [&](const Dim& length) {
        return ops::split_heads(halves(net, {1, length, 2 * width}, type), 2);
      };
      const Value query = heads(s[0]);
      const Value key = heads(s[1]);
      const Value bias = net.input({1, 1, 1, s[1]}) * 3.0;
      return ops::attention(query, key, heads(s[1]), {.bias = bias}).result;
    };
  };
  check_symbolic(masked(DType::F16, 24), {{1, 2}, {17, 128}, {70, 65}, {3, 2400}}, f16_weights);
  check_static(masked(DType::BF16, 64), {{20, 192}}, bf16_weights);
  check_static(masked(DType::F16, 264), {{5, 70}}, f16_weights);
}

TEST_F(TensorCores, AttendInWarpgroups) {
  // The sizes are the queries, the keys, and the widths of the keys and of the values.
  const auto attention = [](DType type, bool transposed) -> Case {
    return [=](Net& net, const Dims& s) {
      const auto head = [&](const Dim& length, const Dim& width) {
        return transposed ? ops::transpose_matrix(halves(net, {1, 2, width, length}, type))
                          : halves(net, {1, 2, length, width}, type);
      };
      const Value query = halves(net, {1, 2, s[0], s[2]}, type);
      const Value key = head(s[1], s[2]);
      const Value bias = net.input({1, 1, 1, s[1]}) * 3.0;
      return ops::attention(query, key, head(s[1], s[3]), {.bias = bias}).result;
    };
  };
  Options few = f16_weights;
  few.multiprocessors = 1;
  check_static(attention(DType::F16, false), {{130, 70, 64, 64}, {65, 129, 128, 64}}, few);
  check_static(attention(DType::F16, true), {{64, 72, 64, 128}}, few);
  check_static(attention(DType::BF16, false), {{70, 520, 64, 128}}, bf16_weights);
}

TEST_F(TensorCores, AttendWithTallerTilesWhereTheyFillTheGpu) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value key = halves(net, {s[0], 1, 3, 2});
        return ops::attention(halves(net, {s[0], 2, 65, 2}), key, key, {.after = 0}).result;
      },
      {{300}}, f16_weights);
}

TEST_F(TensorCores, AttendToThePagesOfSeveralSequences) {
  const Case decoding = [](Net& net, const Dims&) {
    const auto list = [&](const std::vector<double>& x) {
      return net.input(vector_of(DType::I64, x));
    };
    const ops::AttentionOptions options{.begins = list({0, 512, 512, 512, 768}),
                                        .ends = list({300, 513, 514, 515, 900}),
                                        .pages = list({4, 1, 0, 3})};
    const Value query = halves(net, {1, 6, 5, 16}, DType::BF16);
    const Value key = halves(net, {1, 2, 1280, 16}, DType::BF16);
    return ops::attention(query, key, halves(net, {1, 2, 1280, 16}, DType::BF16), options).result;
  };
  check_static(decoding, {{}}, bf16_weights);
}

TEST_F(TensorCores, AttendWithABiasFromATable) {
  check_static(
      [](Net& net, const Dims&) {
        const Value bias = ops::take(net.input({7}), net.indices({1, 2, 5, 9}, 7), 0);
        const Value key = net.input({1, 2, 9, 4});
        return ops::attention(net.input({1, 2, 5, 4}), key, key, {.bias = bias}).result;
      },
      {{}}, {.kernel = "attention"});
}

TEST_F(Tiles, ShareALongDepthAmongBlocks) {
  check_static(
      [](Net& net, const Dims& s) {
        const Value x = ops::matmul(net.input({s[0], s[1]}), net.weights({s[1], s[2]}));
        net.output(x + net.weights({s[2]}));
        return ops::matmul(halves(net, {s[0], s[1]}), half_weights(net, {s[1], s[2]}));
      },
      {{3, 6008, 10}}, gemm);
}

TEST_F(Tiles, GrowWhereThereAreEnoughToFillTheGpu) {
  check_static(
      [](Net& net, const Dims& s) {
        return ops::matmul(halves(net, {s[0], s[1]}), half_weights(net, {s[1], s[2]}));
      },
      {{450, 8, 520}}, gemm);
}

}  // namespace
}  // namespace trivet::test
