#include "driver/program/merge.h"

#include "platform/cpu.h"
#include "runtime/model.h"
#include "runtime/programs.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;

/// y = first + second, for a CPU with these features.
SharedBytes sum_of(const std::vector<float>& first, const std::vector<float>& second,
                   std::vector<std::string> features = {}) {
  ProgramBuilder b;
  b.features = std::move(features);
  const DimRegister n = b.constant(std::ssize(first));
  b.launch("add", {b.output("y", n), b.weight(first), b.weight(second)}, n);
  return b.artifact();
}

std::vector<float> answer(const Model& model) { return floats_in(model.run({})[0]); }

TEST(Variants, TheFirstThatRunsIsPicked) {
  const SharedBytes merged = merge_artifacts(
      {sum_of({1}, {2}, {"warp"}), sum_of({1}, {20}, host_features()), sum_of({1}, {200})});
  EXPECT_THAT(answer(open_artifact(merged, {})), ElementsAre(21));
  EXPECT_EQ(open_artifact(merged, {}).info().targets.size(), 3);
  EXPECT_NO_THROW(check_all_sections(merged.bytes));
}

TEST(Variants, ACpuThatFitsNoneIsNamed) {
  const Model model =
      open_artifact(merge_artifacts({sum_of({1}, {2}, {"warp"}), sum_of({1}, {2}, {"sail"})}), {});
  for (const std::string& part :
       {host_name(), std::string("needs warp"), std::string("needs sail")})
    EXPECT_ERROR(model.prepare(), DeviceError, part);
}

TEST(Variants, ShareWeightsThatAreEqualToTheLastByte) {
  const std::vector<float> common(100'000, 1);
  std::vector<float> nearly = common;
  nearly.back() = 5;
  const SharedBytes merged =
      merge_artifacts({sum_of(common, common, {"warp"}), sum_of(nearly, common)});
  EXPECT_LT(merged.bytes.size(), 2.5 * sizeof(float) * 100'000);
  EXPECT_EQ(answer(open_artifact(merged, {})).back(), 6);
}

TEST(Variants, WeightsThatShareTheirBytesCanStillBeChangedApart) {
  const Model model =
      open_artifact(merge_artifacts({sum_of({7}, {8}, {"warp"}), sum_of({1}, {1})}), {});
  float five = 5;  // A program that is written by hand stores its weights as bytes.
  const NamedTensors constants = model.constants();
  EXPECT_THAT(answer(model.with_constants(
                  {{constants.begin()->first, Tensor(DType::U8, {4}, &five, nullptr)}})),
              ElementsAre(6));
  EXPECT_THAT(answer(model.without_constants().with_constants(constants)), ElementsAre(2));
  EXPECT_THAT(answer(open_artifact(sum_of({0}, {0}), {}).with_constants(constants)),
              ElementsAre(2));
}

TEST(Variants, DamageToOneThatIsNotPickedIsNoticed) {
  const SharedBytes merged = merge_artifacts({sum_of({1}, {2}, {"warp"}), sum_of({3}, {4})});
  std::vector<std::byte> bytes(merged.bytes.begin(), merged.bytes.end());
  const size_t end = end_of_code(bytes);
  for (size_t i = 0; i < end; ++i) {
    bytes[i] ^= std::byte{4};
    ASSERT_THROW(read_artifact(bytes), ModelError) << i;
    bytes[i] ^= std::byte{4};
  }
}

}  // namespace
}  // namespace trivet::test
