// A source that changes during a compile gives an error, and never a mixture of two models.
#include <filesystem>
#include <fstream>
#include <protozero/pbf_writer.hpp>

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>
#include "trivet/trivet.hpp"

namespace trivet::test {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;

constexpr int64_t count = 1 << 16;

/// An ONNX model whose output is its one weight, negated. The numbers are those of ONNX's fields.
std::string negation_of(float value) {
  const std::vector<float> elements(count, value);
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);
  pbf_writer(model, 8).add_int64(2, 17);
  pbf_writer graph(model, 7);
  pbf_writer node(graph, 1);
  node.add_string(1, "w");
  node.add_string(2, "y");
  node.add_string(4, "Neg");
  node.commit();
  pbf_writer(graph, 12).add_string(1, "y");
  pbf_writer weight(graph, 5);
  weight.add_int64(1, count);
  weight.add_int32(2, 1);
  weight.add_string(8, "w");
  weight.add_bytes(9, reinterpret_cast<const char*>(elements.data()), count * sizeof(float));
  weight.commit();
  graph.commit();
  return bytes;
}

class ChangedSource : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::ofstream(path) << negation_of(1);
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(1));
  }
  void TearDown() override { fs::remove(path); }

  std::string path = fmt::format("{}trivet-{}.onnx", testing::TempDir(), getpid());
};

TEST_P(ChangedSource, IsRefusedAndNotCached) {
  CompileOptions options;
  options.poll = [&, is_done = false]() mutable {
    if (!std::exchange(is_done, true)) std::ofstream(path) << GetParam();
  };
  EXPECT_THAT([&] { compile(path, options); },
              testing::ThrowsMessage<ModelError>(testing::HasSubstr("changed while")));
  SetUp();
  EXPECT_EQ(compile(path, {}).run(std::vector<Tensor>()).at(0).values<float>().back(), -1);
}

INSTANTIATE_TEST_SUITE_P(Source, ChangedSource,
                         testing::Values("", negation_of(1).substr(0, 5000), negation_of(2)),
                         [](const auto& each) {
                           return fmt::format("To{}Bytes", each.param.size());
                         });

}  // namespace
}  // namespace trivet::test
