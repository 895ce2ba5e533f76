// The types of generated code. This and the other .cuh files precede every kernel, and need no
// header of CUDA's.
namespace trivet {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct f16 {
  u16 bits;
};

struct bf16 {
  u16 bits;
};

/// A bool in memory, where any byte but 0 is true.
struct flag {
  flag() = default;
  __device__ flag(bool value) : byte(value) {}
  __device__ operator bool() const { return byte != 0; }
  u8 byte;
};

/// Elements that one thread holds in its registers.
template <class T, int N>
struct Vec {
  __device__ T& operator[](int l) { return lanes[l]; }
  __device__ const T& operator[](int l) const { return lanes[l]; }
  T lanes[N];
};

#define EACH_LANE(count) _Pragma("unroll") for (int l = 0; l < (count); ++l)

#define ROLLED _Pragma("unroll 1")

// Where a pipeline's copies pass through registers, unrolling its loop can make them spill.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define PIPELINE ROLLED
#else
#define PIPELINE
#endif

// These two are laid out as in format/cuda_abi.h.

struct Fault {
  u64 site;
  i64 index;
  i64 extent;
};

struct LaunchContext {
  u8* scratch;
  u32* counters;
  u8* next_weights;
  i64 next_weight_bytes;
  Fault* fault;
  u64 site;

  __device__ u32* get_counters() const { return counters; }
  __device__ i64 get_next_weight_bytes() const { return next_weight_bytes; }
};

}  // namespace trivet
