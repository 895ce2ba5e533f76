#include "format/artifact.h"

#include <unistd.h>

#include <cstdio>

#include "driver/program/listing.h"
#include "format/wire.h"
#include "platform/file.h"
#include "runtime/programs.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::byte> copy_of(const SharedBytes& artifact) {
  return {artifact.bytes.begin(), artifact.bytes.end()};
}

TEST(Artifact, SavesAndLoads) {
  const std::string path = testing::TempDir() + std::to_string(getpid()) + ".trivet";
  lookup_program().model().save(path);
  const Model model = load(path);
  std::remove(path.c_str());
  EXPECT_THAT(floats_in(model.run({floats({1}), longs({2})})[0]), ElementsAre(38));
  EXPECT_TRUE(std::ranges::equal(model.bytes(), lookup_program().artifact().bytes));
  EXPECT_THROW(load(path), FileError);
}

TEST(Artifact, KeepsTheProgram) {
  const ProgramBuilder builder = lookup_program();
  const std::string listing = to_text(read_artifact(builder.artifact().bytes).variant.program);
  EXPECT_EQ(listing, to_text(builder.program));
  EXPECT_THAT(listing, HasSubstr("input b1 \"ids\": i64[s0]\n"));
  EXPECT_THAT(listing, HasSubstr("launch gather(b5, b1, b6) sizes=[3] tasks=s0"));
}

TEST(Artifact, RefusesOtherFiles) {
  EXPECT_ERROR(load(std::span<const std::byte>()), ModelError, "it is empty");
  EXPECT_ERROR(load(SAMPLE_KERNELS), ModelError, "kernels.so\": not a Trivet artifact");
}

TEST(Artifact, RefusesAnotherFormat) {
  std::vector<std::byte> bytes = copy_of(lookup_program().artifact());
  bytes[8] = std::byte{3};
  EXPECT_ERROR(load(bytes), ModelError, "has format 3, and this Trivet reads formats up to 2");
}

TEST(Artifact, RefusesEveryTruncation) {
  const SharedBytes artifact = lookup_program().artifact();
  for (size_t size = 0; size < artifact.bytes.size(); ++size) {
    ASSERT_THROW(read_artifact(artifact.bytes.first(size)), ModelError) << size;
  }
}

TEST(Artifact, NoticesAFlippedBitAnywhereUpToTheEndOfTheCode) {
  std::vector<std::byte> bytes = copy_of(lookup_program().artifact());
  const size_t end = end_of_code(bytes);
  for (size_t i = 0; i < end; ++i) {
    const auto bit = std::byte{1} << (i % 8);
    bytes[i] ^= bit;
    ASSERT_THROW(read_artifact(bytes), ModelError) << i;
    bytes[i] ^= bit;
  }
}

TEST(Artifact, ChecksCountsBeforeItAllocates) {
  const std::vector<std::byte> bytes(8, std::byte{0xff});
  std::vector<std::string> names;
  EXPECT_ERROR(wire::Reader(bytes).read(names), ModelError, "4294967295 items in 4 bytes");
}

TEST(Artifact, ForAnotherCpuOpensButDoesNotRun) {
  ProgramBuilder builder = lookup_program();
  builder.features = {"warp", "drive"};
  const Model model = builder.model();
  EXPECT_THAT(model.info().cpu_features, ElementsAre("warp", "drive"));
  EXPECT_ERROR(model.run({floats({1}), longs({0})}), DeviceError, "needs warp, drive, which");
  builder.architecture = "vax";
  EXPECT_ERROR(builder.model().run({floats({1}), longs({0})}), DeviceError, "needs vax");
}

TEST(Artifact, NamesAMissingKernel) {
  ProgramBuilder builder = lookup_program();
  builder.program.kernels[0] = "absent";
  EXPECT_ERROR(builder.model().run({floats({1}), longs({0})}), ModelError, "kernel \"absent\"");
}

/// Why the lookup program is refused after `damage`.
std::string refusal(void (*damage)(Program&)) {
  ProgramBuilder builder = lookup_program();
  damage(builder.program);
  try {
    builder.model();
  } catch (const ModelError& error) {
    return error.what();
  }
  return "accepted";
}

template <class Kind>
Kind& first(Program& program) {
  const auto is_kind = [](const Instruction& it) { return std::holds_alternative<Kind>(it); };
  return std::get<Kind>(*std::ranges::find_if(program.instructions, is_kind));
}

TEST(Verifier, RefusesRegistersThatDoNotExist) {
  EXPECT_THAT(refusal([](Program& p) { p.symbol_count = 99; }), HasSubstr("more symbols"));
  EXPECT_THAT(refusal([](Program& p) { p.outputs[0].shape[0] = 99; }), HasSubstr("no size s99"));
  EXPECT_THAT(refusal([](Program& p) { first<ComputeDim>(p).left = 99; }), HasSubstr("s99"));
  EXPECT_THAT(refusal([](Program& p) { first<CheckDim>(p).values[0] = 99; }), HasSubstr("s99"));
  EXPECT_THAT(refusal([](Program& p) { first<Launch>(p).buffers[0] = 99; }), HasSubstr("b99"));
  EXPECT_THAT(refusal([](Program& p) { first<Launch>(p).kernel = 99; }), HasSubstr("kernel 99"));
}

TEST(Verifier, RefusesSizesThatTheInputsDoNotFix) {
  EXPECT_THAT(refusal([](Program& p) { p.symbol_count = 2; }), HasSubstr("no input sets"));
  EXPECT_THAT(refusal([](Program& p) { first<ComputeDim>(p).result = 0; }),
              HasSubstr("overwrites s0"));
}

TEST(Verifier, RefusesBuffersOutsideTheirLives) {
  EXPECT_THAT(refusal([](Program& p) { first<Launch>(p).buffers[1] = 3; }),
              HasSubstr("b3 is used outside its life"));
  EXPECT_THAT(refusal([](Program& p) { p.instructions.emplace_back(Release{2}); }),
              HasSubstr("b2 is used outside its life"));
  EXPECT_THAT(refusal([](Program& p) { p.instructions.emplace_back(Allocate{2, 0}); }),
              HasSubstr("b2 is given memory twice"));
  EXPECT_THAT(refusal([](Program& p) { first<Release>(p).buffer = 0; }),
              HasSubstr("not a temporary"));
  EXPECT_THAT(refusal([](Program& p) { p.buffers[6].offset = 4; }),
              HasSubstr("b6 lies outside the weights"));
}

}  // namespace
}  // namespace trivet::test
