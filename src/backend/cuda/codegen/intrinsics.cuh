// What only a GPU can do. backend/cuda/codegen/intrinsics.h says what each of these means.
#ifdef __CUDACC__
namespace trivet {

extern __shared__ __align__(1024) u8 shared[];

__device__ inline u32 shared_address(const void* p) { return u32(__cvta_generic_to_shared(p)); }

/// See `backwards` in format/cuda_abi.h.
__device__ inline i32 task_of_block(const LaunchContext& context) {
  const i32 task = context.site >> 63 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  __builtin_assume(task >= 0);
  return task;
}

__device__ inline f32 upcast_f16(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

__device__ inline u16 downcast_f16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

__device__ inline f32 rough_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline f32 rough_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline void barrier() { __syncthreads(); }
__device__ inline void warp_barrier() { __syncwarp(); }

template <class T>
__device__ inline T shuffle_xor(T x, int mask) {
  return T(__shfl_xor_sync(~0U, +x, mask));
}

template <int Count, bool Transposed>
__device__ inline Vec<u32, Count> load_matrices(const void* row) {
  Vec<u32, Count> m;
#define LOAD_MATRICES(form, operands, ...)                                    \
  asm volatile("ldmatrix.sync.aligned.m8n8." form ".shared.b16 " operands ";" \
               : __VA_ARGS__                                                  \
               : "r"(shared_address(row))                                     \
               : "memory")
  if constexpr (Count == 2 && Transposed) {
    LOAD_MATRICES("x2.trans", "{%0, %1}, [%2]", "=r"(m[0]), "=r"(m[1]));
  } else if constexpr (Count == 2) {
    LOAD_MATRICES("x2", "{%0, %1}, [%2]", "=r"(m[0]), "=r"(m[1]));
  } else if constexpr (Transposed) {
    LOAD_MATRICES("x4.trans", "{%0, %1, %2, %3}, [%4]", "=r"(m[0]), "=r"(m[1]), "=r"(m[2]),
                  "=r"(m[3]));
  } else {
    LOAD_MATRICES("x4", "{%0, %1, %2, %3}, [%4]", "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3]));
  }
  return m;
}

#define MULTIPLY(half)                                                                \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." half "." half                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__device__ inline Vec<f32, 4> multiply_f16(Vec<u32, 4> a, Vec<u32, 2> b, Vec<f32, 4> c) {
#if __CUDA_ARCH__ >= 800
  MULTIPLY("f16");
#else
  EACH_LANE(2) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[2 * l]), "r"(a[2 * l + 1]), "r"(b[l]));
  }
#endif
  return c;
}

#if __CUDA_ARCH__ >= 800
__device__ inline Vec<f32, 4> multiply_bf16(Vec<u32, 4> a, Vec<u32, 2> b, Vec<f32, 4> c) {
  MULTIPLY("bf16");
  return c;
}

template <int Bytes>
__device__ inline void start_copy(void* to, const void* from, bool valid) {
  // Only a copy of 16 bytes can pass the first-level cache by.
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "r"(valid ? 16 : 0)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from)), "n"(Bytes), "r"(valid ? Bytes : 0)
                 : "memory");
  }
}

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
__device__ inline void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
#else
template <int Bytes>
__device__ inline void start_copy(void* to, const void* from, bool valid) {
  if constexpr (Bytes == 16) *(uint4*)to = valid ? *(const uint4*)from : uint4{};
  if constexpr (Bytes == 8) *(uint2*)to = valid ? *(const uint2*)from : uint2{};
  if constexpr (Bytes == 4) *(u32*)to = valid ? *(const u32*)from : 0;
}

__device__ inline void commit_copies() {}

template <int Pending>
__device__ inline void await_copies() {}
#endif

__device__ inline void prefetch_together(const void* start, u32 bytes) {
  constexpr u32 line = 128;
  const u64 first = (u64(blockIdx.x) * blockDim.x + threadIdx.x) * line;
#pragma unroll 1
  for (u64 i = first; i < bytes; i += u64(gridDim.x) * blockDim.x * line)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(start) + i));
}

__device__ inline u32 arrive(u32* counter, u32 count) {
  u32 earlier;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(__cvta_generic_to_global(counter)), "r"(count - 1)
               : "memory");
  return earlier;
}

template <int N>
__device__ inline auto load_fresh(const f32* p) {
  if constexpr (N == 4) {
    const float4 x = __ldcg((const float4*)p);
    return Vec<f32, 4>{x.x, x.y, x.z, x.w};
  } else if constexpr (N == 2) {
    const float2 x = __ldcg((const float2*)p);
    return Vec<f32, 2>{x.x, x.y};
  } else {
    return __ldcg(p);
  }
}

__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

__device__ inline void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace trivet
#endif
