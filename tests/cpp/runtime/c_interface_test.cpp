#include <array>
#include <thread>

#include "runtime/dlpack.h"
#include "runtime/programs.h"
#include "support/dtype.h"
#include "trivet/runtime.h"

namespace trivet::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TrivetStatus load_from(const ProgramBuilder& builder, TrivetModel** model) {
  const SharedBytes artifact = builder.artifact();
  return trivet_load_bytes(artifact.bytes.data(), artifact.bytes.size(), nullptr, model);
}

class CInterface : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(load_from(lookup_program(), &model), TRIVET_OK); }
  void TearDown() override { trivet_free(model); }

  TrivetStatus run() { return trivet_run(model, inputs.data(), inputs.size(), &output, 1); }

  /// Why the inputs are refused after `damage` to the first.
  std::string refusal(const std::function<void(DLTensor&)>& damage) {
    const DLTensor whole = inputs[0];
    damage(inputs[0]);
    EXPECT_EQ(run(), TRIVET_INPUT_ERROR);
    EXPECT_EQ(output, nullptr);
    inputs[0] = whole;
    return trivet_last_error();
  }

  TrivetModel* model = nullptr;
  int64_t length = 2;
  std::array<float, 3> x{0, 1, 2};
  std::array<int64_t, 2> ids{2, 0};
  std::array<DLTensor, 2> inputs{
      DLTensor{x.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, nullptr, sizeof(float)},
      DLTensor{ids.data(), {kDLCPU, 0}, 1, {kDLInt, 64, 1}, &length, nullptr, 0}};
  DLManagedTensor* output = nullptr;
};

TEST_F(CInterface, ListsInputsAndOutputs) {
  EXPECT_STREQ(trivet_target(model), "cpu:test");
  EXPECT_EQ(trivet_input_count(model), 2);
  EXPECT_EQ(trivet_output_count(model), 1);
  const TrivetTensorInfo& second = *trivet_input(model, 1);
  EXPECT_STREQ(second.name, "ids");
  EXPECT_EQ(second.dtype.code, kDLInt);
  EXPECT_EQ(second.dtype.bits, 64);
  ASSERT_EQ(second.ndim, 1);
  EXPECT_EQ(second.shape[0], -1);
  EXPECT_STREQ(second.dim_names[0], "n");
  EXPECT_STREQ(trivet_output(model, 0)->name, "y");
  EXPECT_EQ(trivet_output(model, 1), nullptr);
}

TEST_F(CInterface, OutputsOutliveTheModel) {
  ASSERT_EQ(run(), TRIVET_OK) << trivet_last_error();
  trivet_free(std::exchange(model, nullptr));
  EXPECT_THAT(floats_in(runtime::from_dlpack(output->dl_tensor)), ElementsAre(38, 26));
  output->deleter(output);
}

TEST_F(CInterface, RefusesTensorsThatKernelsCannotRead) {
  int64_t two = 2;
  int64_t negative = -1;
  EXPECT_THAT(refusal([&](DLTensor& t) { t.strides = &two; }),
              HasSubstr("input \"x\": it is not dense"));
  EXPECT_THAT(refusal([&](DLTensor& t) { t.shape = &negative; }), HasSubstr("size of -1"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.shape = nullptr; }), HasSubstr("shape is null"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.data = nullptr; }), HasSubstr("data is null"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.byte_offset = 1; }), HasSubstr("not aligned"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.ndim = -1; }), HasSubstr("rank is -1"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.ndim = 0; }), HasSubstr("rank must be 1"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.dtype.lanes = 4; }), HasSubstr("4 lanes"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.device.device_type = kDLMetal; }), HasSubstr("type 8"));
  EXPECT_THAT(refusal([](DLTensor& t) { t.device = {kDLCUDA, 1}; }), HasSubstr("lies on cuda:1"));
  EXPECT_THAT(refusal([&](DLTensor&) { ids[0] = 3; }), HasSubstr("\"emb\""));
}

TEST_F(CInterface, RefusesWrongArguments) {
  EXPECT_EQ(trivet_run(model, inputs.data(), 1, &output, 1), TRIVET_INPUT_ERROR);
  EXPECT_STREQ(trivet_last_error(), "input_count is 1, but the model takes 2");
  EXPECT_EQ(trivet_run(model, inputs.data(), 2, &output, 0), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_run(model, inputs.data(), 2, nullptr, 1), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_run(model, nullptr, 2, &output, 1), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_run(nullptr, inputs.data(), 2, &output, 1), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_load("model.trivet", nullptr, nullptr), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_set_num_threads(0), TRIVET_INPUT_ERROR);
}

TEST_F(CInterface, EachFailureToLoadHasItsStatus) {
  TrivetModel* other = model;
  EXPECT_EQ(trivet_load("/no/such/file", nullptr, &other), TRIVET_FILE_ERROR);
  EXPECT_EQ(other, nullptr);
  EXPECT_EQ(trivet_load(nullptr, nullptr, &other), TRIVET_INPUT_ERROR);
  EXPECT_EQ(trivet_load(SAMPLE_KERNELS, "cpu", &other), TRIVET_MODEL_ERROR);
  ProgramBuilder foreign = lookup_program();
  foreign.architecture = "vax";
  EXPECT_EQ(load_from(foreign, &other), TRIVET_DEVICE_ERROR);
  std::thread([] { EXPECT_STREQ(trivet_last_error(), ""); }).join();
  EXPECT_THAT(trivet_last_error(), HasSubstr("needs vax"));
}

TEST(DLPack, EveryTypeComesBack) {
  for (int i = 0; i < dtype_count; ++i) {
    const Tensor tensor(static_cast<DType>(i), {2, 1, 3});
    DLManagedTensor* managed = runtime::to_dlpack(tensor);
    const Tensor back = runtime::from_dlpack(managed->dl_tensor);
    EXPECT_EQ(back.dtype(), tensor.dtype());
    EXPECT_EQ(back.shape(), tensor.shape());
    EXPECT_EQ(back.data(), tensor.data());
    managed->deleter(managed);
  }
}

}  // namespace
}  // namespace trivet::test
