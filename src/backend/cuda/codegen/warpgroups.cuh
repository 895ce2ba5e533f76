// Products of whole tiles, by four warps. backend/cuda/codegen/intrinsics.h says what they mean.
namespace trivet {

template <class T>
constexpr bool is_bf16 = false;
template <>
constexpr bool is_bf16<bf16> = true;

// Only the cubin for sm_90a has wgmma.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// An asm statement has to name each register. The sums are its operands from the third on.
#define SUMS_16 "%2, %3, %4, %5, %6, %7, %8, %9"
#define SUMS_32 SUMS_16 ", %10, %11, %12, %13, %14, %15, %16, %17"
#define SUMS_48 SUMS_32 ", %18, %19, %20, %21, %22, %23, %24, %25"
#define SUMS_64 SUMS_48 ", %26, %27, %28, %29, %30, %31, %32, %33"
#define SUMS_96 \
  SUMS_64 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define SUMS_128 \
  SUMS_96 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define SUMS_192                                                                                \
  SUMS_128                                                                                      \
      ", %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, " \
      "%83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97"
#define SUMS_256                                                                                   \
  SUMS_192                                                                                         \
      ", %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, " \
      "%113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, " \
      "%128, %129"
#define FOUR(i) "+f"(c[i]), "+f"(c[i + 1]), "+f"(c[i + 2]), "+f"(c[i + 3])
#define EIGHT(i) FOUR(i), FOUR(i + 4)
#define SIXTEEN(i) EIGHT(i), EIGHT(i + 8)
#define FIRST_64 SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
#define WGMMA(n, half, ...)                                                                  \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." half "." half " {" SUMS_##n \
               "}, %0, %1, 1, 1, 1, 0, 1;"                                                   \
               : "+l"(a), "+l"(b), __VA_ARGS__::"memory")
#define IF_COLUMNS(n, ...)                                               \
  if constexpr (2 * N == n && is_bf16<T>) WGMMA(n, "bf16", __VA_ARGS__); \
  if constexpr (2 * N == n && !is_bf16<T>) WGMMA(n, "f16", __VA_ARGS__)
#define FROM_REGISTERS(half)                                                                   \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." half "." half " {" SUMS_64        \
               "}, {%1, %34, %35, %36}, %0, 1, 1, 1, %37;"                                     \
               : "+l"(b), "+r"(a[4 * l]), SIXTEEN(0), SIXTEEN(16)                              \
               : "r"(a[4 * l + 1]), "r"(a[4 * l + 2]), "r"(a[4 * l + 3]), "n"(int(Transposed)) \
               : "memory")

/// The PTX manual's "matrix descriptor". Groups of eight lines lie 1024 bytes apart.
__device__ inline u64 describe(const void* tile, u64 leading_bytes, u64 swizzle) {
  return shared_address(tile) % (1 << 18) / 16 | leading_bytes / 16 << 16 | 1024ULL / 16 << 32 |
         swizzle << 62;
}

template <class T, int N>
__device__ inline Vec<f32, N> start_product(const T* rows, const T* columns, Vec<f32, N> c) {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH_LANE(4) {
    // An address counts in 16 bytes.
    u64 a = describe(rows, 16, 1) + 2 * l;
    u64 b = describe(columns, 128, 0) + 16 * l;
    IF_COLUMNS(16, EIGHT(0));
    IF_COLUMNS(32, SIXTEEN(0));
    IF_COLUMNS(48, SIXTEEN(0), EIGHT(16));
    IF_COLUMNS(64, SIXTEEN(0), SIXTEEN(16));
    IF_COLUMNS(96, SIXTEEN(0), SIXTEEN(16), SIXTEEN(32));
    IF_COLUMNS(128, FIRST_64);
    IF_COLUMNS(192, FIRST_64, SIXTEEN(64), SIXTEEN(80));
    IF_COLUMNS(256, FIRST_64, SIXTEEN(64), SIXTEEN(80), SIXTEEN(96), SIXTEEN(112));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  return c;
}

template <int Pending>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

template <int N>
__device__ inline Vec<f32, N> pin(Vec<f32, N> c) {
  EACH_LANE(N) asm volatile("" : "+f"(c[l])::"memory");
  return c;
}

template <bool Transposed, class T>
__device__ inline Vec<f32, 32> multiply_square(Vec<u32, 16> a, const T* square, Vec<f32, 32> c) {
  c = pin(c);
  EACH_LANE(16) asm volatile("" : "+r"(a[l])::"memory");
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  EACH_LANE(4) {
    u64 b = describe(square, 16, 1) + (Transposed ? 128 : 2) * l;
    if constexpr (is_bf16<T>) FROM_REGISTERS("bf16");
    if constexpr (!is_bf16<T>) FROM_REGISTERS("f16");
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  await_products<0>();
  return pin(c);
}

__device__ inline void show_to_products() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

#elif !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900

// The same by mma, for newer GPUs and for the emulator.

template <class T>
__device__ inline const T* swizzled(const T* square, int row, int chunk) {
  return square + row * 64 + (chunk ^ row % 8) * 8;
}

template <class T, int N>
__device__ inline Vec<f32, N> start_product(const T* rows, const T* columns, Vec<f32, N> c) {
  const int lane = threadIdx.x % 32;
  const int row = threadIdx.x / 32 % 4 * 16 + lane % 16;
  auto sums = bit_cast<Vec<Vec<f32, 4>, N / 4>>(c);
  for (int k = 0; k < 64; k += 16) {
    const auto a = load_matrices<4, false>(swizzled(rows, row, k / 8 + lane / 16));
    EACH_LANE(N / 4) {
      const auto b = load_matrices<2, true>(columns + (l * 64 + k + lane % 16) * 8);
      sums[l] = is_bf16<T> ? multiply_bf16(a, b, sums[l]) : multiply_f16(a, b, sums[l]);
    }
  }
  return bit_cast<Vec<f32, N>>(sums);
}

template <bool Transposed, class T>
__device__ inline Vec<f32, 32> multiply_square(Vec<u32, 16> rows, const T* square, Vec<f32, 32> c) {
  const int lane = threadIdx.x % 32;
  auto sums = bit_cast<Vec<Vec<f32, 4>, 8>>(c);
  for (int k = 0; k < 4; ++k) {
    const auto a = extract<4>(rows, 4 * k);
    EACH_LANE(8) {
      const auto b = load_matrices<2, Transposed>(
          Transposed ? swizzled(square, 16 * k + lane % 16, l)
                     : swizzled(square, 8 * l + lane % 8, 2 * k + lane / 8 % 2));
      sums[l] = is_bf16<T> ? multiply_bf16(a, b, sums[l]) : multiply_f16(a, b, sums[l]);
    }
  }
  return bit_cast<Vec<f32, 32>>(sums);
}

template <int Pending>
__device__ inline void await_products() {}

template <int N>
__device__ inline Vec<f32, N> pin(Vec<f32, N> c) {
  return c;
}

__device__ inline void show_to_products() {}

#endif

}  // namespace trivet
