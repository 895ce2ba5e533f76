// Precedes generated code in a host build. It stands for CUDA's own words, and for
// backend/cuda/codegen/intrinsics.cuh.
#include "machine.h"

static const trivet::emulator::Machine* machine;

#define __device__
#define __global__
#define __launch_bounds__(...)
#define task_of_block(context) (machine->block)
#define threadIdx (Index{machine->thread})
#define shared (machine->shared)
#define memcpy __builtin_memcpy

struct Index {
  int x;
};

extern "C" {
double atan(double), cos(double), erf(double), exp(double), log(double), sin(double), tanh(double);
double fabs(double), sqrt(double), floor(double), ceil(double), rint(double);
float fabsf(float), sqrtf(float), floorf(float), ceilf(float), rintf(float);
double fmod(double, double), pow(double, double), fma(double, double, double);
float fmodf(float, float), fmaf(float, float, float);
}

/// A GPU faults where one of these is not aligned to its size.
template <int Bytes>
struct alignas(Bytes) WideWord {
  void operator=(const WideWord& other) {
    machine->expect_aligned(this, Bytes);
    machine->expect_aligned(&other, Bytes);
    memcpy(bytes, other.bytes, Bytes);
  }
  char bytes[Bytes];
};
using uint2 = WideWord<8>;
using uint4 = WideWord<16>;

// Only one fiber runs at a time.
template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

namespace trivet {

template <class T, int N>
struct Vec;

inline float upcast_f16(unsigned short bits) { return machine->upcast_f16(bits); }
inline unsigned short downcast_f16(float x) { return machine->downcast_f16(x); }

inline float rough_exp2(float x) { return x < -126 ? 0 : pow(2, x); }
/// Off by the unit in the last place that a GPU may be.
inline float rough_reciprocal(float x) { return (1 + 0x1p-24) / x; }

inline void barrier() { machine->barrier(); }
inline void warp_barrier() { machine->shuffle_xor(0, 0); }

template <class T>
T shuffle_xor(T x, int mask) {
  unsigned long long bits = 0;
  memcpy(&bits, &x, sizeof x);
  bits = machine->shuffle_xor(bits, mask);
  memcpy(&x, &bits, sizeof x);
  return x;
}

template <int Count, bool Transposed>
Vec<unsigned, Count> load_matrices(const void* row) {
  Vec<unsigned, Count> matrices;
  machine->load_matrices(row, Count, Transposed, matrices.lanes);
  return matrices;
}

template <int Four>
Vec<float, Four> multiply_f16(Vec<unsigned, Four> a, Vec<unsigned, Four / 2> b,
                              Vec<float, Four> c) {
  machine->multiply(false, a.lanes, b.lanes, c.lanes);
  return c;
}

template <int Four>
Vec<float, Four> multiply_bf16(Vec<unsigned, Four> a, Vec<unsigned, Four / 2> b,
                               Vec<float, Four> c) {
  static_assert(Four == 4 && CAPABILITY >= 80);
  machine->multiply(true, a.lanes, b.lanes, c.lanes);
  return c;
}

inline void commit_copies() { machine->commit_copies(); }

template <int Pending>
void await_copies() {
  machine->await_copies(Pending);
}

template <int Bytes>
void start_copy(void* to, const void* from, bool valid) {
  machine->start_copy(to, valid ? from : nullptr, Bytes);
  if (CAPABILITY >= 80) return;
  commit_copies();
  await_copies<0>();
}

inline void prefetch_together(const void*, unsigned) {}

inline unsigned arrive(unsigned* counter, unsigned count) {
  const unsigned old = *counter;
  *counter = old >= count - 1 ? 0 : old + 1;
  return old;
}

template <int N>
auto load_fresh(const float* p) {
  machine->expect_aligned(p, N * sizeof *p);
  if constexpr (N == 1) {
    return *p;
  } else {
    return *(const Vec<float, N>*)p;
  }
}

inline void await_earlier_kernels() { machine->await_earlier_kernels(); }
inline void admit_next_kernel() {}

/// Calls a kernel with its parameters taken from `words`.
template <class Context, class... Parameters>
void enter(void (*kernel)(Context, Parameters...), const unsigned long* words) {
  // Only between braces are arguments evaluated in order.
  struct Call {
    Call(decltype(kernel) k, Context context, Parameters... rest) { k(context, rest...); }
  };
  const unsigned long* next = words + sizeof(Context) / sizeof *words;
  Call{kernel, *(const Context*)words, (Parameters)*next++...};
}

}  // namespace trivet
