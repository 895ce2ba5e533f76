// What an H100's matrix instructions gave for fixed inputs. The emulator is held to that, and so is
// any GPU that runs these tests. The inputs are small integers, so no sum is rounded.
#include "backend/cuda/backend.h"
#include "backend/cuda/codegen/intrinsics.h"
#include "backend/cuda/codegen/nvrtc.h"
#include "kernels/harness.h"
#include "runtime/cuda/launches.h"

namespace trivet::test {
namespace {

using cuda::warp_size;
using Fragments = OnGpu;
using Instruction = std::function<loop::Value(loop::Builder&, const loop::Value&, const Dim&)>;

constexpr int elements = 1 << 15;

/// Element i of shared memory is a number from -15 to 15, in no pattern that a layout shares.
loop::Value fill_shared(loop::Builder& b, DType half, int threads) {
  const loop::Value memory = b.shared(half, elements);
  b.loop(elements / threads, [&](const Dim& round) {
    const Dim i = b.let(round * threads + b.thread(threads), elements);
    const loop::Value x = b.convert(b.index(i * i % 1009 % 31 - 15), DType::F32);
    b.store(b.offset(memory, i), b.convert(x, half));
  });
  return memory;
}

/// The lanes that `instruction` gives each thread, thread after thread.
std::vector<float> run(DType half, int threads, const Instruction& instruction) {
  loop::Builder b;
  const loop::Value memory = fill_shared(b, half, threads);
  cuda::await_earlier_kernels(b);
  cuda::barrier(b);
  const loop::Value x = b.convert(instruction(b, memory, b.thread(threads)), DType::F32);
  b.store(b.offset(b.buffer(0, DType::F32), b.thread(threads) * x.type.lanes), x);
  loop::Kernel kernel = std::move(b).finish(1);
  kernel.name = "fragments";

  const Device device = parse_device("cuda");
  const Tensor result = to_device(Tensor(DType::F32, {int64_t{threads} * x.type.lanes}), device);
  {
    const runtime::CudaDevice& gpu = runtime::CudaDevice::open(device);
    const runtime::CudaDevice::Scope scope(gpu);
    const runtime::GpuKernel loaded(gpu, cuda::compile(kernel, cuda::resolve_target("cuda", "")),
                                    kernel.name);
    std::vector<uint64_t> words(sizeof(cuda::LaunchContext) / sizeof(uint64_t));
    words.push_back(std::bit_cast<uint64_t>(result.data()));
    runtime::GpuLaunch{&loaded, 1, words}.enqueue(nullptr);
    runtime::cu::driver().wait_for_context();
  }
  const Tensor fetched = to_device(result, {});
  const std::span values = fetched.values<float>();
  return {values.begin(), values.end()};
}

/// The first lanes, to show what is wrong, and a checksum that counts the places of all.
std::string summary(const std::vector<float>& lanes) {
  uint32_t sum = 0;
  for (const float x : lanes) sum = sum * 31 + static_cast<int32_t>(x);
  return fmt::format("{} ... {:08x}", fmt::join(std::span(lanes).first(12), " "), sum);
}

std::string loaded(int count, bool transposed) {
  return summary(run(DType::F16, warp_size, [&](auto& b, const auto& memory, const Dim& thread) {
    const loop::Value row = b.offset(memory, thread * 24);
    return b.bitcast(cuda::load_matrices(b, row, count, transposed), DType::F16);
  }));
}

TEST_F(Fragments, AreLoadedAsOnAnH100) {
  EXPECT_EQ(loaded(2, false), "-15 -14 -2 11 -11 -6 9 -5 1 10 -3 -13 ... fc9fd40f");
  EXPECT_EQ(loaded(2, true), "-15 3 -2 10 -8 0 10 -2 -4 11 5 0 ... a7d608ff");
  EXPECT_EQ(loaded(4, false), "-15 -14 -2 11 3 -3 3 -8 -11 -6 9 -5 ... fa9c0c9f");
  EXPECT_EQ(loaded(4, true), "-15 3 -2 10 3 12 3 6 -8 0 10 -2 ... e6d4305d");
}

TEST_F(Fragments, AreMultipliedAsOnAnH100) {
  for (const DType half : {DType::F16, DType::BF16}) {
    if (half == DType::BF16 && cuda::resolve_target("cuda", "").capability < 80) continue;
    const auto multiply = [&](loop::Builder& b, const loop::Value& memory, const Dim& thread) {
      const auto own = [&](int first, int lanes) {
        return b.load(b.offset(memory, thread * 16 + first), lanes);
      };
      return cuda::multiply_matrices(b, half, b.bitcast(own(0, 8), DType::U32),
                                     b.bitcast(own(8, 4), DType::U32),
                                     b.convert(own(12, 4), DType::F32));
    };
    EXPECT_EQ(summary(run(half, warp_size, multiply)),
              "320 55 319 -190 78 -380 104 -237 150 -636 104 -358 ... 10496b6d")
        << fmt::format("{}", half);
  }
}

TEST_F(Fragments, AreMultipliedByWarpgroupsAsOnAnH100) {
  if (!cuda::has_warpgroups(cuda::resolve_target("cuda", ""))) GTEST_SKIP() << "needs sm_90";
  const std::map<int, std::string> recorded{
      {16, "-172 -907 -586 861 283 -1374 -392 1182 80 1035 -461 320 ... e1d23daf"},
      {48, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... fff70f0c"},
      {32, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... dc106274"},
      {64, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... a311d587"},
      {96, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... f4c87d9b"},
      {128, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... f1eab88e"},
      {192, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... 2e9185cc"},
      {256, "-172 -907 -586 861 283 -1374 -392 1182 972 1242 93 -853 ... 48409abf"}};
  for (const auto& each : recorded) {
    const auto multiply = [&](loop::Builder& b, const loop::Value& memory, const Dim&) {
      cuda::show_to_products(b);
      cuda::barrier(b);
      const loop::Value ones = cuda::pin(b, b.constant(make_scalar(DType::F32, 1), each.first / 2));
      const loop::Value sums =
          cuda::start_product(b, b.offset(memory, 512), b.offset(memory, 8192), ones);
      cuda::await_products(b, 0);
      return cuda::pin(b, sums);
    };
    for (const DType half : {DType::F16, DType::BF16})
      EXPECT_EQ(summary(run(half, 4 * warp_size, multiply)), each.second)
          << fmt::format("{}", half);
  }
}

TEST_F(Fragments, AreMultipliedBySquaresAsOnAnH100) {
  if (!cuda::has_warpgroups(cuda::resolve_target("cuda", ""))) GTEST_SKIP() << "needs sm_90";
  const auto product = [](bool transposed) {
    return summary(
        run(DType::F16, 4 * warp_size, [&](auto& b, const auto& memory, const Dim& thread) {
          cuda::show_to_products(b);
          cuda::barrier(b);
          const loop::Value rows = b.bitcast(b.load(b.offset(memory, thread * 32), 32), DType::U32);
          return cuda::multiply_square(b, rows, b.offset(memory, 8192), transposed,
                                       b.constant(make_scalar(DType::F32, 1), 32));
        }));
  };
  EXPECT_EQ(product(false), "-1498 710 300 1182 -1044 356 -1041 645 -409 85 778 618 ... 876e5cf3");
  EXPECT_EQ(product(true), "196 -584 446 608 -1385 -685 -353 -396 -100 912 -288 583 ... a5b79b12");
}

}  // namespace
}  // namespace trivet::test
