// The four phases: what their verifiers refuse, and the launches that real layers end up as.
#include "driver/pipeline.h"

#include "compiler/helpers.h"
#include "driver/backends.h"
#include "driver/source.h"
#include "ir/reference/interpreter.h"
#include "passes/verify.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;

const std::string packed = R"(
  x = input f32[n,1]
  w = constant f32[1,1,1,4] {1, 2, 0, 0}
  y = matmul(x, w, columns=[2]) from "Gemm" "dense"
  output "y" y)";

const std::string plain = R"(
  x = input f32[n,1]
  w = constant f32[1,2] {1, 2}
  y = matmul(x, w)
  output "y" y)";

auto blames(const std::string& fault) { return fails_with<InternalError>(fault); }

TEST(Canonical, HasNoDeadNodeAndNoLoweredForm) {
  verify_canonical(parse(plain));
  EXPECT_THAT([] { verify_canonical(parse(plain + " z = neg(y)")); }, blames("is dead"));
  EXPECT_THAT([] { verify_canonical(parse(packed)); },
              blames("the matmul of node \"dense\" (Gemm), has a form that belongs to a back end"));
}

TEST(Optimized, HasFoldedWeights) {
  const Graph graph = parse(R"(
    x = input f32[n,1]
    w = constant f32[2,1] {1, 2}
    t = transpose(w, order=[1,0])
    y = matmul(x, t)
    output "y" y)");
  verify_optimized(graph, 0);
  EXPECT_THAT([&] { verify_optimized(graph, 1); }, blames("has weights that are not folded"));
}

TEST(Lowered, HasWeightsThatArePackedForItsBackEnd) {
  const auto sse = make_backend({.target = "cpu:sse"});
  verify_lowered(parse(packed), *sse, 3);
  verify_lowered(parse(plain), *sse, 1);
  EXPECT_THAT([&] { verify_lowered(parse(plain), *sse, 2); }, blames("are not packed"));
  EXPECT_THAT([] { verify_lowered(parse(packed), *make_backend({.target = "cuda:sm_90"}), 3); },
              blames("packed for another kernel"));
  const Graph halves = parse(R"(x = input f16[2,2]  y = matmul(x, x)  output "y" y)");
  EXPECT_THAT([&] { verify_lowered(halves, *sse, 3); }, blames("its back end does not take"));
}

TEST(Scheduled, StoresEachValueBeforeItIsRead) {
  const auto backend = make_backend({.target = "cpu:sse"});
  const Graph graph = parse(R"(x = input f32[n]  a = exp(x)  y = neg(a)  output "y" y)");
  Schedule made = schedule(graph, *backend, false);
  verify_scheduled(graph, made);
  made.layout.placements.erase(2);
  EXPECT_THAT([&] { verify_scheduled(graph, made); }, blames("has no placement"));
  made.groups.erase(made.groups.begin());
  EXPECT_THAT([&] { verify_scheduled(graph, made); }, blames("is read before it is stored"));
}

TEST(Pipeline, TakesWhatItHasPrintedForAnotherTarget) {
  Graph graph;
  Random random;
  const Value x = graph.input("x", {DType::F32, {1, 12, 12, 32}});
  const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
  const auto convolve = [&](int64_t groups) {
    return ops::conv(x, ops::constant(graph, random.tensor(DType::F32, {3, 3, 32 / groups, 32})),
                     window, groups);
  };
  graph.output("y", ops::concat({convolve(1), convolve(16)}, -1));
  const std::vector inputs{random.tensor(DType::F32, {1, 12, 12, 32})};
  const Tensor expected = interpret(graph, inputs)[0];

  const Scheduled first = run_pipeline(std::move(graph), *make_backend({.target = "cpu:avx2"}), {});
  const std::string text = to_text(first.graph, {.max_elements = max_dim});
  for (const char* form : {"columns=", "winograd=", "joined=", "in_place="})
    EXPECT_NE(text.find(form), std::string::npos) << form;
  const Graph second = run_graph_passes(parse_graph(text, find_primitive),
                                        *make_backend({.target = "cuda:sm_90"}), {});
  EXPECT_TRUE(agree(interpret(second, inputs)[0], expected));
}

/// A line for each launch whose anchor or reduction has `part` in its name: its kernel
/// template, its result, and what it computes beside views.
std::vector<std::string> launches(const std::string& network, const std::string& target,
                                  const std::string& part, Precision precision = Precision::Own) {
  const Scheduled scheduled = run_pipeline(
      read_source(network, {}), *make_backend({.target = target}), {.precision = precision});
  std::vector<std::string> lines;
  for (size_t i = 0; i < scheduled.groups.size(); ++i) {
    const Group& group = scheduled.groups[i];
    const auto is_in_part = [&](const Node& node) {
      return (node.role == Role::Anchor || node.role == Role::Reduction) &&
             node.source.name.find(part) != std::string::npos;
    };
    if (std::ranges::none_of(group.body.nodes(), is_in_part)) continue;
    const std::string& kernel = scheduled.kernels[scheduled.kernel_of[i]].kernel.name;
    std::string line =
        kernel.substr(0, kernel.rfind('_')) + " " + to_text(group.result.type()) + ":";
    for (const Node& node : group.body.nodes()) {
      if (node.role != Role::Leaf && node.role != Role::View) line += " " + node.primitive->name;
    }
    lines.push_back(line);
  }
  return lines;
}

TEST(Launches, OfABertLayer) {
  const std::string layer_norm =
      "reduce f32[batch,seq,768]: reduce_add div sub mul reduce_add div add sqrt div mul mul add";
  const std::vector<std::string> expected{
      "gemm f32[batch,seq,2304]: matmul add",  // Query, key and value.
      "attention f32[batch,seq,768]: matmul mul add attention",
      "gemm f32[batch,seq,768]: matmul add add",  // With the bias and the residual.
      layer_norm,
      "gemm f32[batch,seq,3072]: matmul add mul mul erf add mul",  // With GELU.
      "gemm f32[batch,seq,768]: matmul add add",
      layer_norm,
  };
  for (const char* target : {"cpu:avx2", "cpu:avx512", "cpu:neon", "cuda:sm_90"})
    EXPECT_EQ(launches("zoo:bert-base", target, "layer.1."), expected) << target;
}

TEST(Launches, OfAQuantisedBertLayer) {
  std::vector<std::string> kernels =
      launches("zoo:bert-base", "cpu:avx512vnni", "layer.1.", Precision::INT8);
  for (std::string& line : kernels) line.resize(line.find(':'));
  // A norm's kernel also rounds the rows for the layer after it. The first is the layer before's.
  const std::string rows = "reduce u8[batch,seq,768]";
  const std::string layer = "integer_gemm f32[batch,seq,768]";
  EXPECT_THAT(kernels, ElementsAre(rows, "integer_gemm f32[batch,seq,2304]",
                                   "attention f32[batch,12,seq,64]", rows, layer, rows,
                                   "integer_gemm f32[batch,seq,3072]", "reduce u8[batch,seq,3072]",
                                   layer, rows));
}

TEST(Launches, OfAResNetBlock) {
  // The block's first batch norm and ReLU are applied as the first convolution loads its input.
  const std::string first = "gemm f32[1,28,28,128]: mul add max conv add max";
  const std::string last = "gemm f32[1,28,28,512]: conv add";
  EXPECT_THAT(launches("zoo:resnet50", "cpu:avx2", "stage2_unit2_"),
              ElementsAre(first, "winograd f32[1,28,28,128]: conv add max", last));
  EXPECT_THAT(launches("zoo:resnet50", "cuda:sm_90", "stage2_unit2_"),
              ElementsAre(first, "gemm f32[1,28,28,128]: conv add max", last));
}

}  // namespace
}  // namespace trivet::test
