#include <atomic>
#include <limits>
#include <numeric>
#include <thread>

#include "runtime/exec/graph_executor.h"
#include "runtime/programs.h"

namespace trivet::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Executors : public testing::TestWithParam<Executor> {
 protected:
  /// y = kernel(x, x)
  static ProgramBuilder apply(const std::string& kernel) {
    ProgramBuilder builder({"n"});
    const BufferRegister x = builder.input("x", DType::F32, {0});
    builder.launch(kernel, {builder.output("y", 0), x, x}, 0);
    return builder;
  }

  bool looks_up_correctly(int n) const {
    std::vector<float> x;
    std::vector<int64_t> ids;
    std::vector<float> expected;
    for (int i = 0; i < n; ++i) {
      x.push_back(i + n);
      ids.push_back(i % 3);
      expected.push_back((8 * x.back()) + (10 * (ids.back() + 1)));
    }
    return floats_in(lookup.run({floats(x), longs(ids)}).at(0)) == expected;
  }

  const UseThreads threads{3};
  const Model lookup = lookup_program().model(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Both, Executors, testing::Values(Executor::Graph, Executor::VM),
                         [](const auto& it) { return it.param == Executor::VM ? "VM" : "Graph"; });

TEST_P(Executors, ServeAnySize) {
  for (const int n : {0, 1, 17, 1000, 17, 0}) EXPECT_TRUE(looks_up_correctly(n)) << n;
}

TEST_P(Executors, ServeSeveralThreadsAtOnce) {
  std::atomic<int> failures = 0;
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&, caller] {
      for (int n = caller; n < 200; ++n) failures += looks_up_correctly(n) ? 0 : 1;
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(failures, 0);
}

TEST_P(Executors, NeverOverwriteAnOutput) {
  const Tensor kept = lookup.run({floats({1}), longs({0})})[0];
  lookup.run({floats({2}), longs({1})});
  EXPECT_THAT(floats_in(kept), ElementsAre(18));
}

TEST_P(Executors, ExplainAFailedSizeCheck) {
  EXPECT_ERROR(looks_up_correctly(1001), InputError,
               "node \"pos\" (Slice): 1001 is longer than 1000 (with n = 1001)");
}

TEST_P(Executors, ReportTheFirstBadIndexAndCarryOn) {
  EXPECT_ERROR(lookup.run({floats({0, 0, 0, 0}), longs({0, 40000, 1, -7})}), InputError,
               "node \"emb\" (Gather): index 40000 is out of range for an axis of 3");
  EXPECT_TRUE(looks_up_correctly(4));
}

TEST_P(Executors, StopWhenThePollThrows) {
  int polls = 0;
  const RunOptions options{[&] {
    if (++polls == 3) throw Error("interrupted");
  }};
  EXPECT_ERROR(lookup.run({floats({1, 2}), longs({0, 1})}, options), Error, "interrupted");
  EXPECT_EQ(polls, 3);
  EXPECT_TRUE(looks_up_correctly(2));
}

TEST_P(Executors, FlushDenormalsOnlyInKernels) {
  const volatile float tiny = std::numeric_limits<float>::denorm_min();
  const Tensor x = floats(std::vector(100'000, float{tiny}));
  const Tensor y = apply("add").model(GetParam()).run({x})[0];
  EXPECT_THAT(floats_in(y), Each(0));
  std::vector<float> sums(1000);
  parallel_for(1000, [&](int64_t i) { sums[i] = tiny + tiny; });
  EXPECT_THAT(sums, Each(testing::Gt(0)));
}

TEST_P(Executors, GiveEachThreadItsOwnScratch) {
  std::vector<float> x(10'000);
  std::iota(x.begin(), x.end(), 0);
  const Model model = apply("copy_through_scratch").model(GetParam());
  for (int i = 0; i < 10; ++i) ASSERT_EQ(floats_in(model.run({floats(x)})[0]), x);
}

TEST_P(Executors, KeepTrivialWorkInOneCall) {
  ProgramBuilder builder = apply("count_tasks");
  const Tensor x(DType::F32, {100});
  EXPECT_THAT(floats_in(builder.model(GetParam()).run({x})[0]), Each(testing::Lt(100)));
  std::get<Launch>(builder.program.instructions.back()).flops = builder.constant(100);
  EXPECT_THAT(floats_in(builder.model(GetParam()).run({x})[0]), Each(100));
}

TEST_P(Executors, PointAtTheNextBigWeight) {
  ProgramBuilder b;
  const DimRegister one = b.constant(1);
  b.launch("peek_ahead", {b.output("first", one)}, one);
  b.launch("peek_ahead", {b.output("second", one), b.weight({1})}, one);
  const BufferRegister big = b.weight(std::vector<float>(5000, 2));
  const BufferRegister bigger = b.weight(std::vector<float>(6000, 3));
  b.launch("peek_ahead", {b.output("third", one), big, bigger}, one);
  std::vector<float> seen;
  for (const Tensor& output : b.model(GetParam()).run({})) seen.push_back(floats_in(output)[0]);
  EXPECT_THAT(seen, ElementsAre(3, 3, -1));
}

int64_t evaluate(DimOp op, int64_t left, int64_t right) {
  ProgramBuilder b;
  const DimRegister result = b.compute(op, b.constant(left), b.constant(right));
  return runtime::make_plan(b.program, {}).sizes[result];
}

TEST(Sizes, DivisionRoundsDownAndSurvivesZero) {
  EXPECT_EQ(evaluate(DimOp::Div, -7, 2), -4);
  EXPECT_EQ(evaluate(DimOp::Div, 7, -2), -4);
  EXPECT_EQ(evaluate(DimOp::Div, -7, -2), 3);
  EXPECT_EQ(evaluate(DimOp::Div, 7, 0), 0);
  EXPECT_EQ(evaluate(DimOp::Mod, -7, 2), 1);
  EXPECT_EQ(evaluate(DimOp::Mod, 7, -2), -1);
  EXPECT_EQ(evaluate(DimOp::Mod, 7, 0), 0);
  EXPECT_EQ(evaluate(DimOp::Mod, INT64_MIN, -1), 0);
  EXPECT_EQ(evaluate(DimOp::Min, 7, -2), -2);
  EXPECT_EQ(evaluate(DimOp::Max, 7, -2), 7);
}

TEST(Sizes, OverflowIsAnError) {
  EXPECT_ERROR(evaluate(DimOp::Add, INT64_MAX, 1), InputError, "overflows");
  EXPECT_ERROR(evaluate(DimOp::Mul, INT64_MAX, 2), InputError, "overflows");
  EXPECT_ERROR(evaluate(DimOp::Div, INT64_MIN, -1), InputError, "overflows");
}

TEST(PlanCache, ForgetsThePlanUsedLongestAgo) {
  const Program program = lookup_program().program;
  runtime::PlanCache cache;
  const auto get = [&](int64_t n) { return cache.get(program, std::span(&n, 1)); };
  const auto neglected = get(0);
  const auto favourite = get(1);
  for (size_t n = 2; n <= runtime::PlanCache::capacity * 2; ++n) {
    get(n);
    ASSERT_EQ(get(1), favourite);
  }
  EXPECT_NE(get(0), neglected);
}

}  // namespace
}  // namespace trivet::test
