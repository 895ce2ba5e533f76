// Streams and generators, with nothing but the runtime library and saved artifacts.
#include <gmock/gmock.h>

#include <array>

#include "trivet/generator.hpp"
#include "trivet/runtime.h"

namespace trivet::test {
namespace {

using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr const char* stateful = FIXTURES "/format2/stateful.trivet";
constexpr const char* decoder = FIXTURES "/format2/decoder.trivet";

/// The fixture's output has a row for each call so far.
int64_t rows_after_a_run(TrivetStream* stream) {
  std::array<float, 4> x{1, 2, 3, 4};
  std::array<int64_t, 2> shape{1, 4};
  int64_t place = 0;
  const std::array inputs{
      DLTensor{x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, 0},
      DLTensor{&place, {kDLCPU, 0}, 1, {kDLInt, 64, 1}, shape.data(), nullptr, 0}};
  DLManagedTensor* y = nullptr;
  if (trivet_stream_run(stream, inputs.data(), inputs.size(), &y, 1) != TRIVET_OK) return -1;
  const int64_t rows = y->dl_tensor.shape[0];
  y->deleter(y);
  return rows;
}

TEST(CStreams, KeepTheirOwnStateAndOutliveTheModel) {
  TrivetModel* model = nullptr;
  ASSERT_EQ(trivet_load(stateful, nullptr, &model), TRIVET_OK);
  std::array<TrivetStream*, 2> streams{};
  for (TrivetStream*& stream : streams) ASSERT_EQ(trivet_stream_create(model, &stream), TRIVET_OK);
  trivet_free(model);
  EXPECT_EQ(rows_after_a_run(streams[0]), 1);
  EXPECT_EQ(rows_after_a_run(streams[0]), 2);
  EXPECT_EQ(rows_after_a_run(streams[1]), 1);
  EXPECT_EQ(trivet_stream_reset(streams[0]), TRIVET_OK);
  EXPECT_EQ(rows_after_a_run(streams[0]), 1);
  EXPECT_EQ(rows_after_a_run(streams[1]), 2);
  for (TrivetStream* stream : streams) trivet_stream_free(stream);
  EXPECT_EQ(rows_after_a_run(nullptr), -1);
}

class CGenerator : public testing::Test {
 protected:
  void SetUp() override {
    TrivetModel* model = nullptr;
    ASSERT_EQ(trivet_load(decoder, nullptr, &model), TRIVET_OK);
    ASSERT_EQ(trivet_generator_create(model, &generator), TRIVET_OK);
    trivet_free(model);
    sampling = trivet_generator_defaults(generator);
    sampling.ignore_eos = 1;
  }
  void TearDown() override { trivet_generator_free(generator); }

  /// It takes no more than ten ids.
  TrivetStatus generate() {
    const auto take = [](int64_t id, void* context) {
      auto& taken = *static_cast<std::vector<int64_t>*>(context);
      taken.push_back(id);
      return static_cast<int>(taken.size() < 10);
    };
    return trivet_generate(generator, prompt.data(), prompt.size(), &sampling, take, &ids, &finish);
  }

  TrivetGenerator* generator = nullptr;
  TrivetSampling sampling{};
  TrivetFinish finish{};
  std::vector<int64_t> prompt{5, 6, 7};
  std::vector<int64_t> ids;
};

TEST_F(CGenerator, GivesTheIdsThatCppDoes) {
  sampling.max_new_tokens = 8;
  ASSERT_EQ(generate(), TRIVET_OK);
  const Generation expected =
      Generator(load(decoder)).generate(prompt, {.max_new_tokens = 8, .ignore_eos = true});
  EXPECT_THAT(ids, ElementsAreArray(expected.ids()));
  EXPECT_EQ(finish, TRIVET_FINISH_LENGTH);
}

TEST_F(CGenerator, StopsWhenTheCallbackSaysSo) {
  ASSERT_EQ(generate(), TRIVET_OK);
  EXPECT_EQ(ids.size(), 10);
  EXPECT_EQ(finish, TRIVET_FINISH_STOP);
}

TEST_F(CGenerator, RefusesABadId) {
  prompt[1] = -1;
  EXPECT_EQ(generate(), TRIVET_INPUT_ERROR);
  EXPECT_THAT(trivet_last_error(), HasSubstr("token 1 of the prompt has the id -1"));
}

/// A run polls before each launch, so the polls count the runs.
TEST(Generator, ComputesOnlyWhatFollowsTheLastTextsBeginning) {
  const Generator generator(load(decoder));
  const auto polls_for = [&](const std::vector<int64_t>& prompt) {
    int polls = 0;
    generator.generate(prompt, {.max_new_tokens = 1}, {.poll = [&] { ++polls; }});
    return polls;
  };
  std::vector<int64_t> prompt(1000, 7);
  const int whole = polls_for(prompt);
  prompt[900] = 8;
  EXPECT_LT(3 * polls_for(prompt), whole);
  prompt[0] = 8;
  EXPECT_GE(polls_for(prompt), whole - 2);
}

}  // namespace
}  // namespace trivet::test
