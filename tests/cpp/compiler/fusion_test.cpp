// Which values are stored, and where.
#include "compiler/helpers.h"
#include "driver/backends.h"
#include "driver/pipeline.h"
#include "ir/graph/rewrite.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/nn/attention.h"
#include "ops/nn/layers.h"
#include "ops/tensor/shaping.h"
#include "schedule/fuse.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;

class Fusion : public testing::Test {
 protected:
  Value input(const Dims& shape) {
    return graph.input(std::to_string(graph.inputs().size()), {DType::F32, shape});
  }
  Value weights(const Ints& shape) {
    return ops::constant(graph, Random().tensor(DType::F32, shape));
  }
  const Graph& with_outputs(const Values& outputs) {
    for (const Value y : outputs) graph.output(std::to_string(graph.outputs().size()), y);
    return graph;
  }

  /// Lowers the graph, and names the kernel template of each launch.
  std::vector<std::string> launches(const Values& outputs, int level = 3) {
    lowered = run_pipeline(remove_dead_nodes(with_outputs(outputs)), *backend, {level});
    std::vector<std::string> names;
    for (const size_t i : lowered.kernel_of) {
      const std::string& name = lowered.kernels[i].kernel.name;
      names.push_back(name.substr(0, name.find('_')));
    }
    return names;
  }

  const Dims& result_strides(size_t group) const {
    return lowered.layout.placements.at(lowered.groups.at(group).result->id).strides;
  }

  const std::unique_ptr<Backend> backend = make_backend({.target = "cpu:avx2"});
  Graph graph;
  Scheduled lowered;
  const Dim batch = Dim::symbol("batch");
  const Dim seq = Dim::symbol("seq");
};

TEST_F(Fusion, MakesOneKernelOfASoftmax) {
  const Value masked = input({batch, seq, seq}) * 0.125 + input({batch, 1, seq});
  EXPECT_THAT(launches({ops::softmax(masked, {-1})}), ElementsAre("reduce"));
}

TEST_F(Fusion, MakesOneKernelOfAResidualLayerNorm) {
  const Value x = input({batch, seq, 48}) + input({batch, seq, 48});
  EXPECT_THAT(launches({ops::layer_norm(x, weights({48}), weights({48}), -1, 1e-5).result}),
              ElementsAre("reduce"));
}

TEST_F(Fusion, SeparatesReductionsAlongDifferentAxes) {
  const Value x = input({8, 8});
  EXPECT_THAT(launches({x - ops::sum(x, {0}) - ops::sum(x, {1})}), ElementsAre("reduce", "reduce"));
}

TEST_F(Fusion, MakesAnEpilogueOfBiasGeluAndATransposedStore) {
  const Value y = ops::gelu(ops::dense(input({batch, seq, 8}), weights({32, 8}), weights({32})));
  EXPECT_THAT(launches({ops::split_heads(y, 2)}), ElementsAre("gemm"));
  EXPECT_EQ(lowered.groups[0].domain, (Dims{batch, seq, 32}));
}

TEST_F(Fusion, KeepsImagesChannelsLastWithoutAKernelForIt) {
  const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const Value a =
      ops::relu(ops::convolution(input({1, 3, 6, 6}), weights({8, 3, 3, 3}), {}, window, 1));
  const Value b = ops::convolution(a, weights({8, 8, 3, 3}), weights({8}), window, 1) + a;
  EXPECT_THAT(launches({ops::max_pool(ops::relu(b), window, ops::Rounding::Down)}),
              ElementsAre("gemm", "gemm"));
  EXPECT_EQ(lowered.groups[0].result.shape(), (Dims{1, 6, 6, 8}));
}

TEST_F(Fusion, GivesEachAnchorItsOwnKernel) {
  const Value x = input({4, 4});
  EXPECT_THAT(launches({ops::matmul(x, x) + ops::matmul(x, input({4, 4}))}),
              ElementsAre("gemm", "gemm"));
}

TEST_F(Fusion, ReadsBackAnIntermediateThatIsAlsoAnOutput) {
  const Value middle = ops::exp(input({seq}));
  EXPECT_THAT(launches({middle, middle + 1}), ElementsAre("elementwise", "elementwise"));
  EXPECT_THAT(lowered.groups[1].inputs, ElementsAre(lowered.groups[0].result));
}

TEST_F(Fusion, DoesNotRecomputeAValueThatIsBroadcast) {
  EXPECT_THAT(launches({input({64, 64}) * ops::exp(input({64}))}),
              ElementsAre("elementwise", "elementwise"));
}

TEST_F(Fusion, IsOffAtLevelZero) {
  EXPECT_THAT(launches({-ops::exp(input({seq}))}, 0), ElementsAre("elementwise", "elementwise"));
}

TEST_F(Fusion, WritesOneKernelForEqualLayers) {
  Value x = input({batch, 16});
  for (int i = 0; i < 3; ++i) x = ops::tanh(ops::matmul(x, weights({16, 16})));
  EXPECT_EQ(launches({x}).size(), 3);
  EXPECT_EQ(lowered.kernels.size(), 1);
}

TEST_F(Fusion, StaysLinearOnDeepDiamonds) {
  const Value start = input({4, 4});
  Value plain = start;
  Value crossed = start;
  Value viewed = start;
  for (int i = 0; i < 500; ++i) {
    plain = ops::abs(plain) + -plain;
    crossed = crossed + ops::transpose_matrix(crossed);
    viewed = ops::reshape(ops::transpose_matrix(ops::reshape(viewed, {2, 8})), {4, 4});
  }
  size_t nodes = 0;
  for (const Group& group : fuse(with_outputs({plain, crossed, viewed}), *backend, true)) {
    EXPECT_LT(group.body.nodes().size(), 200);
    nodes += group.body.nodes().size();
  }
  EXPECT_LT(nodes, 2 * graph.nodes().size());
}

TEST_F(Fusion, LeavesBiasAndResidualToTheMatmulBeforeANorm) {
  const Value x = input({batch, seq, 48});
  const Value sum = ops::dense(x, weights({48, 48}), weights({48})) + x;
  ASSERT_THAT(launches({ops::layer_norm(sum, weights({48}), weights({48}), -1, 1e-5).result}),
              ElementsAre("gemm", "reduce"));
  EXPECT_EQ(lowered.groups[1].inputs.size(), 3);
}

class Attention : public Fusion {
 protected:
  /// Self-attention over `x`, by three dense layers.
  ops::Attention attend(const ops::AttentionOptions& options = {}) {
    const auto project = [&] {
      return ops::split_heads(ops::dense(x, weights({32, 32}), weights({32})), 2);
    };
    const Value query = project();
    const Value key = project();
    return ops::attention(query, key, project(), options);
  }

  const Value x = input({batch, seq, 32});
};

TEST_F(Attention, IsOneMatmulAndOneKernel) {
  EXPECT_THAT(launches({ops::merge_heads(attend().result)}), ElementsAre("gemm", "attention"));
}

TEST_F(Attention, StoresNothingThatGrowsWithTheSquareOfTheLength) {
  const Value places = ops::iota(graph, seq);
  const Value earlier = ops::apply(Op::LessEqual, {places, ops::unsqueeze(places, {1})});
  const Value is_token = ops::cast(input({batch, 1, 1, seq}), DType::Bool);
  const Value visible = ops::apply(Op::And, {earlier, is_token});
  launches({attend({.visible = visible}).result, attend({.visible = visible}).result});
  Dim bytes;
  for (const auto& buffer : lowered.layout.buffers) bytes = bytes + buffer.bytes;
  for (const GroupKernel& made : lowered.kernels) bytes = bytes + made.kernel.scratch_bytes;
  const auto at = [&](int64_t length) { return evaluate(bytes, {{batch, 1}, {seq, length}}); };
  EXPECT_EQ(at(3072) - at(2048), at(2048) - at(1024));
}

TEST_F(Attention, StoresWeightsThatAreAlsoAnOutput) {
  const ops::Attention stages = attend();
  EXPECT_THAT(launches({stages.result, stages.weights}),
              ElementsAre("gemm", "gemm", "reduce", "gemm"));
}

TEST_F(Attention, StoresScoresThatAnotherKernelReads) {
  const ops::Attention stages = attend();
  EXPECT_THAT(launches({stages.result, ops::exp(stages.products)}),
              ElementsAre("gemm", "gemm", "attention", "elementwise"));
}

using Placing = Fusion;

TEST_F(Placing, PadsRowsThatWouldShareCacheSetsButNotThoseOfAnOutput) {
  const Value hidden = ops::matmul(input({seq, 4}), weights({4, 512}));
  ASSERT_EQ(launches({ops::softmax(hidden, {1})}).size(), 2);
  EXPECT_EQ(result_strides(0), (Dims{528, 1}));
  EXPECT_EQ(result_strides(1), (Dims{512, 1}));
  const Placement& placement = lowered.layout.placements.at(lowered.groups[0].result->id);
  EXPECT_EQ(lowered.layout.buffers[placement.buffer].bytes, seq * 528 * 4);
}

TEST_F(Placing, InterleavesTheRowsThatATileReadsTogether) {
  const Value hidden = ops::relu(ops::matmul(input({seq, 4}), weights({4, 256})));
  ASSERT_EQ(launches({ops::matmul(hidden, weights({256, 256}))}).size(), 2);
  const Placement& placement = lowered.layout.placements.at(lowered.groups[0].result->id);
  EXPECT_EQ(placement.address({7, 17}), (6 * 256) + (2 * 6 * 8) + 8 + 1);
  EXPECT_EQ(evaluate(lowered.layout.buffers[placement.buffer].bytes, {{seq, 7}}), 12 * 256 * 4);
}

TEST_F(Placing, DoesNotInterleaveAnOutput) {
  const Value hidden = ops::relu(ops::matmul(input({seq, 4}), weights({4, 256})));
  ASSERT_EQ(launches({hidden, ops::matmul(hidden, weights({256, 256}))}).size(), 2);
  EXPECT_FALSE(lowered.layout.placements.at(lowered.groups[0].result->id).blocking);
}

TEST_F(Attention, FindsEachHeadInOnePiece) {
  launches({attend().result});
  const Placement& placement = lowered.layout.placements.at(lowered.groups[0].result->id);
  EXPECT_EQ(evaluate(placement.address({1, 2, 17}), {{batch, 2}, {seq, 5}}),
            (10 * 16) + (7 * 16) + 1);
}

TEST_F(Placing, LeavesOtherRowsDense) {
  const Value hidden = ops::matmul(input({seq, 4}), weights({4, 500}));
  ASSERT_EQ(launches({ops::softmax(hidden, {1})}).size(), 2);
  EXPECT_EQ(result_strides(0), (Dims{500, 1}));
}

TEST_F(Placing, LeavesRowsDenseWhereAViewReadsAcrossThem) {
  const Value e = ops::exp(input({seq, 512}));
  ASSERT_EQ(launches({ops::flatten(e, 0), -e}).size(), 3);
  EXPECT_EQ(result_strides(0), (Dims{512, 1}));
}

}  // namespace
}  // namespace trivet::test
