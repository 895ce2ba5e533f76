#include <set>

#include "runtime/programs.h"

namespace trivet::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Lookup : public testing::Test {
 protected:
  const Model model = lookup_program().model();
  const Tensor x = floats({1, 2});
  const Tensor ids = longs({2, 0});
};

TEST_F(Lookup, DescribesItself) {
  EXPECT_EQ(model.inputs().at(1).name, "ids");
  EXPECT_EQ(model.inputs().at(1).dtype, DType::I64);
  EXPECT_THAT(model.outputs().at(0).shape, ElementsAre(Size("n")));
  const ModelInfo info = model.info();
  EXPECT_EQ(info.target, "cpu:test");
  EXPECT_EQ(info.launches, 5);
  EXPECT_EQ(info.weight_bytes, 12);
  EXPECT_EQ(info.operators.at("Add"), 4);
}

TEST_F(Lookup, RefusesWrongShapes) {
  EXPECT_ERROR(model.run({x}), InputError, "takes 2 inputs (\"x\", \"ids\"), but got 1");
  EXPECT_ERROR(model.run({Tensor(DType::F32, {1, 2}), ids}), InputError,
               "input \"x\": expected float32[n], got float32[1,2]: the rank must be 1, not 2");
  EXPECT_ERROR(model.run({x, longs({0})}), InputError, "\"n\" is 1 here, but 2 in input \"x\"");
  EXPECT_ERROR(model.run({Tensor(DType::F32, {max_symbol_value + 1}, nullptr, nullptr), ids}),
               InputError, "at most");
}

TEST_F(Lookup, ConvertsDoublesAndOtherIntegers) {
  const auto y = model.run({vector_of<double>(DType::F64, {1, 2}),  //
                            vector_of<uint8_t>(DType::U8, {2, 0})});
  EXPECT_THAT(floats_in(y[0]), ElementsAre(38, 26));
}

TEST_F(Lookup, RefusesOtherTypes) {
  EXPECT_ERROR(model.run({x, x}), InputError, "\"ids\": expected int64[n], got float32[2]");
  EXPECT_ERROR(model.run({ids, ids}), InputError, "the element types differ");
  EXPECT_ERROR(model.run({x, vector_of<bool>(DType::Bool, {true, false})}), InputError, "bool[2]");
  EXPECT_ERROR(model.run({x, vector_of<uint64_t>(DType::U64, {0, UINT64_MAX})}), InputError,
               "18446744073709551615 does not fit in int64");
}

TEST_F(Lookup, OrdersNamedInputs) {
  const std::vector<Tensor> ordered = model.order_inputs({{"ids", ids}, {"x", x}});
  EXPECT_EQ(ordered.at(0).data(), x.data());
  EXPECT_EQ(ordered.at(1).data(), ids.data());
  EXPECT_ERROR(model.order_inputs({{"x", x}}), InputError, "\"ids\" is missing: expected int64[n]");
  EXPECT_ERROR(model.order_inputs({{"x", x}, {"id", ids}}), InputError,
               "no input \"id\"; its inputs are: \"x\", \"ids\"");
  EXPECT_ERROR(model.order_inputs({{"table", x}}), InputError, "keep_inputs");
}

TEST_F(Lookup, SamplesAreSeededAndInRange) {
  const std::vector<Tensor> sample = model.sample_inputs({{"n", 100}});
  const std::vector<float> values = floats_in(sample[0]);
  EXPECT_EQ(values, floats_in(model.sample_inputs({{"n", 100}})[0]));
  EXPECT_THAT(values, Each(testing::FloatNear(0, 1)));
  EXPECT_EQ(std::set(values.begin(), values.end()).size(), 100);
  const std::span<int64_t> indices = sample[1].values<int64_t>();
  EXPECT_THAT(std::set(indices.begin(), indices.end()), ElementsAre(0, 1, 2));
}

TEST_F(Lookup, SamplesNeedEverySizeAndNoOther) {
  EXPECT_ERROR(model.sample_inputs(), InputError, "size \"n\": use dims, or --dim n=N");
  EXPECT_ERROR(model.sample_inputs({{"n", 1}, {"m", 1}}), InputError, "dims (--dim) names \"m\"");
  EXPECT_ERROR(model.sample_inputs({{"n", -1}}), InputError, "the value -1");
}

TEST_F(Lookup, CostsTwoTemporariesAndTheScratch) {
  const UseThreads use(3);
  const Cost cost = model.cost({{"n", 160}});
  EXPECT_EQ(cost.flops, 5 * 160 * 1'000'000);
  EXPECT_EQ(cost.arena_bytes, (2 * 160 * 4) + (3 * (4096 + 64)));
}

TEST_F(Lookup, BenchmarksAsOftenAsAsked) {
  int launches = 0;
  const BenchmarkResult result = model.benchmark(
      {x, ids},
      {.number = 2, .repeat = 3, .min_repeat_ms = 0, .warmup = 1, .run = {[&] { ++launches; }}});
  EXPECT_EQ(launches, 5 * (1 + (3 * 2)));
  std::vector<double> sorted = result.results;
  std::ranges::sort(sorted);
  EXPECT_THAT(sorted, ElementsAre(result.min, result.median, testing::Ge(result.mean)));
  EXPECT_GT(result.peak_memory, 1 << 20);
  EXPECT_ERROR(model.benchmark({x, ids}, {.repeat = 0}), InputError, "repeat must be at least 1");
}

TEST(Model, RefusesAWrongFixedSize) {
  ProgramBuilder b;
  b.input("image", DType::F32, {b.constant(1), b.constant(3)});
  EXPECT_ERROR(b.model().run({Tensor(DType::F32, {1, 4})}), InputError,
               "expected float32[1,3], got float32[1,4]: axis 1 must be 3, not 4");
}

TEST(Model, SamplesMasksAndPlainIntegersAsOnes) {
  ProgramBuilder b;
  b.input("attention_mask", DType::F32, {b.constant(5)});
  b.input("count", DType::I32, {});
  b.input("flag", DType::Bool, {});
  const std::vector<Tensor> sample = b.model().sample_inputs();
  EXPECT_THAT(floats_in(sample[0]), Each(1));
  EXPECT_EQ(sample[1].values<int32_t>()[0], 1);
  EXPECT_TRUE(sample[2].values<bool>()[0]);
}

}  // namespace
}  // namespace trivet::test
