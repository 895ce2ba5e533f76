// The emulator has the host's compiler build generated code. This shows that NVRTC takes it too.
#include "backend/cuda/codegen/nvrtc.h"

#include "backend/cuda/codegen/intrinsics.h"
#include "kernels/harness.h"

namespace trivet::test {
namespace {

using testing::HasSubstr;

class Nvrtc : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    try {
      if (!compile(loop::Builder()).cubin.starts_with("\177ELF")) GTEST_SKIP() << "a mock";
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static cuda::KernelCode compile(loop::Builder b) {
    loop::Kernel kernel = std::move(b).finish(1);
    kernel.name = "sample";
    loop::verify(kernel);
    return cuda::compile(kernel, usual_gpu(GetParam()));
  }
};

INSTANTIATE_TEST_SUITE_P(, Nvrtc, testing::Values(75, 90), testing::PrintToStringParamName());

TEST_P(Nvrtc, TakesEachOperationAndCastOfEachType) {
  loop::Builder b;
  const loop::Value memory = b.buffer(0, DType::U64);
  int64_t slot = 0;
  const auto next = [&](DType type) { return b.bitcast(b.offset(memory, slot++), type); };
  for (int t = 0; t < dtype_count; ++t) {
    const auto type = static_cast<DType>(t);
    const std::vector operands{b.load(next(type), 1), b.load(next(type), 1)};
    std::vector<loop::Value> results;
    for (int i = 0; i < op_count; ++i) {
      const auto op = static_cast<Op>(i);
      if (accepts(op, type) && op != Op::Select)
        results.push_back(b.apply(op, {operands.begin(), operands.begin() + arity(op)}));
    }
    for (int to = 0; to < dtype_count; ++to)
      results.push_back(b.convert(operands[0], static_cast<DType>(to)));
    if (!is_half(type)) results.push_back(cuda::shuffle_xor(b, operands[0], 1));
    for (const loop::Value& x : results) b.store(next(x.type.element), x);
  }
  EXPECT_THAT(compile(std::move(b)).ptx, HasSubstr(".entry sample"));
}

TEST_P(Nvrtc, MakesTheInstructionsThatIntrinsicsStandFor) {
  loop::Builder b;
  const loop::Value halves = b.buffer(0, DType::F16);
  const loop::Value floats = b.offset(b.buffer(1, DType::F32), 4 * b.thread(cuda::warp_size));
  const loop::Value row = b.offset(b.shared(DType::F16, 256), 8 * b.thread(cuda::warp_size));
  cuda::await_earlier_kernels(b);
  cuda::start_copy(b, row, halves, cuda::widest_access);
  cuda::commit_copies(b);
  cuda::await_copies(b, 0);
  cuda::warp_barrier(b);
  const loop::Value rows = cuda::load_matrices(b, row, 4, false);
  const loop::Value columns = cuda::load_matrices(b, row, 2, true);
  b.store(floats, cuda::multiply_matrices(b, DType::F16, rows, columns, b.load(floats, 4)));
  const cuda::KernelCode code = compile(std::move(b));
  for (const char* text : {"ldmatrix", "mma.sync", "ld.global.v4", "st.global.v4"})
    EXPECT_THAT(code.ptx, HasSubstr(text));
  for (const char* text : {"cp.async", "griddepcontrol.wait"})
    EXPECT_EQ(code.ptx.find(text) != std::string::npos, GetParam() == 90) << text;
  EXPECT_EQ(code.starts_early, GetParam() == 90);
}

}  // namespace
}  // namespace trivet::test
