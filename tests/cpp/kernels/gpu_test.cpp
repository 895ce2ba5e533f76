// Sizes at which a GPU's kernel templates share their work out differently, and the code that they
// make.
#include "backend/cuda/codegen/source.h"
#include "driver/pipeline.h"
#include "ir/primitives/ordering.h"
#include "ir/reference/interpreter.h"
#include "kernels/harness.h"
#include "ops/math/math.h"
#include "ops/nn/activations.h"
#include "ops/tensor/searching.h"
#include "ops/tensor/shaping.h"

namespace trivet::test {
namespace {

using testing::HasSubstr;
using testing::Not;

using Threads = OnGpu;

TEST_F(Threads, ShareRowsOfEveryLength) {
  // Part of a warp, several warps, several steps in registers, and a row that is read again.
  const Case softmax = [](Net& net, const Dims& s) { return ops::softmax(net.input(s), {1}); };
  check_static(softmax, {{37, 12}, {3, 770}, {2, 4100}, {1, 9001}});
  check_symbolic(softmax, grid({{1, 3}, {1, 255, 256, 257, 700}}));
}

TEST_F(Threads, ShareColumnsOfEveryLength) {
  const Case softmax = [](Net& net, const Dims& s) { return ops::softmax(net.input(s), {1}); };
  check_static(softmax, {{2, 49, 72}, {1, 3, 1030}, {1, 3000, 8}});
}

TEST_F(Threads, ExchangeTotalsOfEachWidthInTurn) {
  check_static([](Net& net, const Dims&) {
    const Value x = net.input({2, 300});
    const Value below = ops::cast(x - ops::reduce(Op::Max, x, {1}), DType::F64);
    const Value steps = ops::cast(below - ops::reduce(Op::Min, below, {1}), DType::I8);
    return steps + ops::sum(steps, {1});
  });
}

TEST_F(Threads, SortInSharedAndInGlobalMemory) {
  check_static([](Net& net, const Dims& s) { return ops::argsort(net.input(s, DType::I8), 1); },
               {{2, 1024}, {2, 1025}}, {.tolerance = 0});
}

TEST_F(Threads, ReportABadIndexThatStopsSomeBeforeABarrier) {
  Net net;
  std::vector<double> ids(300, 1);
  ids[70] = 9;
  const Value picked = ops::take(net.input({4}), net.input(vector_of(DType::I64, ids)), 0);
  net.output(ops::softmax(picked, {0}));
  EXPECT_THAT([&] { Compiled(net.graph, *backends()[0], 3).run(net.sample_inputs()); },
              fails_with<InputError>("index 9 is out of range for an axis of 4"));
}

TEST_F(Threads, TakeASizeOfAnyName) {
  Net net;
  const Dim size = Dim::symbol("*/ a\n#error \\");
  net.output(-net.input({size}));
  const std::vector<Tensor> inputs = net.sample_inputs({{size, 3}});
  EXPECT_TRUE(
      Compiled(net.graph, *backends()[0], 3).gives(inputs, interpret(net.graph, inputs), 0));
}

std::string cuda_source(const std::string& graph) {
  return cuda::source_of(
      run_pipeline(parse(graph), *make_backend({.target = "cuda:sm_90"}), {}).kernels.at(0).kernel);
}

TEST(CudaSource, TakesSixteenBytesAtOnceWhereTheyAreAligned) {
  EXPECT_THAT(cuda_source(R"(x = input f16[n,64]  y = to_f32(x)  output "y" y)"),
              AllOf(HasSubstr("load<8, 16>("), HasSubstr("store<8, 16>(")));
  EXPECT_THAT(cuda_source(R"(x = input f32[18]
                             y = slice(x, starts=[2], steps=[1], shape=[16])  output "y" y)"),
              AllOf(HasSubstr("load<4, 8>("), HasSubstr("store<4, 16>(")));
}

TEST(CudaSource, WritesShortValuesWhereTheyAreUsed) {
  EXPECT_THAT(cuda_source(R"(a = input f32[5]  b = input f32[5]
                             s = sub(a, b)  t = sub(a, s)  y = mul(t, b)  output "y" y)"),
              AllOf(HasSubstr("if (0 <= 4 - thread) {"),
                    HasSubstr("*(buffer2 + thread) = (x0 - (x0 - x1)) * x1;")));
}

TEST(CudaSource, CopiesAVariableOnlyIfItChangesBeforeTheValueIsUsed) {
  loop::Builder b;
  const loop::Value floats = b.buffer(0, DType::F32);
  const loop::Value sum = b.variable(b.load(floats, 1));
  b.set(sum, b.apply(Op::Neg, {b.get(sum)}));
  const loop::Value before = b.apply(Op::Abs, {b.get(sum)});
  b.loop(3, [&](const Dim&) { b.set(sum, b.apply(Op::Add, {b.get(sum), before})); });
  EXPECT_THAT(cuda::source_of(std::move(b).finish(1)),
              AllOf(HasSubstr("var0 = -var0;"), HasSubstr("f32 x1 = var0;"),
                    HasSubstr("f32 x2 = abs(x1);"), HasSubstr("var0 = var0 + x2;")));
}

TEST(CudaSource, ComputesIndicesIn32BitsOnlyWhereTheyFit) {
  const auto transposed = [](const std::string& shape) {
    return cuda_source("x = input f32" + shape + R"( y = transpose(x, order=[1,0])  output "y" y)");
  };
  EXPECT_THAT(transposed("[30001,30001]"), Not(HasSubstr("64(")));
  EXPECT_THAT(transposed("[50001,50001]"), HasSubstr("i64("));
}

}  // namespace
}  // namespace trivet::test
