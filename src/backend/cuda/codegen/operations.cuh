// The loop IR's operations, where C++'s own operators do not mean the same. See ir/expr/scalar.h.
namespace trivet {

template <class To, class From>
__device__ inline To bit_cast(From x) {
  To result;
  memcpy(&result, &x, sizeof result);
  return result;
}

// Integers.

template <class T>
constexpr bool is_signed = T(-1) < T(0);
template <class T>
constexpr T least = is_signed<T> ? T(1ULL << (8 * sizeof(T) - 1)) : T(0);
template <class T>
constexpr T greatest = T(~least<T>);

template <class T>
__device__ inline T add(T a, T b) {
  return T(u64(a) + u64(b));
}
template <class T>
__device__ inline T sub(T a, T b) {
  return T(u64(a) - u64(b));
}
template <class T>
__device__ inline T mul(T a, T b) {
  return T(u64(a) * u64(b));
}
template <class T>
__device__ inline T neg(T a) {
  return sub(T(0), a);
}
template <class T>
__device__ inline T abs(T a) {
  return a < T(0) ? neg(a) : a;
}
template <class T>
__device__ inline T min(T a, T b) {
  return b < a || b != b ? b : a;
}
template <class T>
__device__ inline T max(T a, T b) {
  return b > a || b != b ? b : a;
}

template <class T>
__device__ inline T div(T a, T b) {
  if (is_signed<T> && b == T(-1)) return neg(a);
  return b == 0 ? T(0) : T(a / b);
}

template <class T>
__device__ inline T rem(T a, T b) {
  return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T>
__device__ inline T shift_left(T a, T b) {
  return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0);
}

template <class T>
__device__ inline T shift_right(T a, T b) {
  return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(a < T(0) ? -1 : 0);
}

// Floats. Those that float32 lacks here are generated: see backend/math.h.

using ::atan, ::cos, ::erf, ::exp, ::log, ::sin, ::tanh;

// The hardware takes -0 for less than 0, and these give the first of equals. So where `b` is a
// constant other than 0, they are one instruction.
#if __CUDA_ARCH__ >= 800
__device__ inline f32 min(f32 a, f32 b) {
  f32 less;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(less) : "f"(a), "f"(b));
  return a == 0 && b == 0 ? a : less;
}
__device__ inline f32 greater_of(f32 a, f32 b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
__device__ inline f32 max(f32 a, f32 b) { return a == 0 && b == 0 ? a : greater_of(a, b); }
#else
__device__ inline f32 greater_of(f32 a, f32 b) { return max(a, b); }
#endif

__device__ inline f32 abs(f32 a) { return ::fabsf(a); }
__device__ inline f64 abs(f64 a) { return ::fabs(a); }
__device__ inline f32 sqrt(f32 a) { return ::sqrtf(a); }
__device__ inline f64 sqrt(f64 a) { return ::sqrt(a); }
__device__ inline f32 floor(f32 a) { return ::floorf(a); }
__device__ inline f64 floor(f64 a) { return ::floor(a); }
__device__ inline f32 ceil(f32 a) { return ::ceilf(a); }
__device__ inline f64 ceil(f64 a) { return ::ceil(a); }
__device__ inline f32 round(f32 a) { return ::rintf(a); }
__device__ inline f64 round(f64 a) { return ::rint(a); }
__device__ inline f32 rem(f32 a, f32 b) { return ::fmodf(a, b); }
__device__ inline f64 rem(f64 a, f64 b) { return ::fmod(a, b); }
__device__ inline f32 mul_add(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
__device__ inline f64 mul_add(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }

/// In float64, since CUDA's powf is not exact even where the result is a small integer.
template <class T>
__device__ inline T pow(T a, T b) {
  return T(::pow(f64(a), f64(b)));
}

// Conversions.

template <class T, class Float>
__device__ inline T saturate(Float x) {
  if (x != x) return T(0);
  return x >= Float(greatest<T>) ? greatest<T> : x <= Float(least<T>) ? least<T> : T(x);
}

__device__ inline f32 upcast(f16 x) { return upcast_f16(x.bits); }
__device__ inline f32 upcast(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }
__device__ inline f16 to_f16(f32 x) { return {downcast_f16(x)}; }

__device__ inline bf16 to_bf16(f32 x) {
#if __CUDA_ARCH__ >= 800
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  return result;
#else
  const u32 bits = bit_cast<u32>(x);
  return {u16(x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
#endif
}

/// Toward zero, with the last bit set if any was lost. Narrowing that again rounds only once.
__device__ inline f32 round_to_odd(f64 x) {
  const f32 near = f32(x);
  if (near == x) return near;
  return bit_cast<f32>(bit_cast<u32>(near) - (abs(f64(near)) > abs(x) ? 1 : 0) | 1);
}

template <class T>
__device__ inline f32 round_to_odd(T x) {
  // Where a float64 cannot hold the low bits, one that it does hold stands for them all.
  if constexpr (sizeof(T) == 8) {
    if (abs(f64(x)) >= 0x1p53) x = (x | ((x & 0x7FF) + 0x7FF)) & ~T(0x7FF);
  }
  return round_to_odd(f64(x));
}

// Vectors.

template <class T, int N>
__device__ inline Vec<T, N> splat(T x) {
  Vec<T, N> result;
  EACH_LANE(N) result[l] = x;
  return result;
}

template <int N>
__device__ inline Vec<f32, N> rough_exp2(Vec<f32, N> x) {
  EACH_LANE(N) x[l] = rough_exp2(x[l]);
  return x;
}

template <int N>
__device__ inline Vec<f32, N> rough_reciprocal(Vec<f32, N> x) {
  EACH_LANE(N) x[l] = rough_reciprocal(x[l]);
  return x;
}

template <int N>
__device__ inline Vec<f32, N> greater_of(Vec<f32, N> a, Vec<f32, N> b) {
  EACH_LANE(N) a[l] = greater_of(a[l], b[l]);
  return a;
}

template <int N, class T, int M>
__device__ inline Vec<T, N> extract(Vec<T, M> x, int first) {
  Vec<T, N> result;
  memcpy(&result, &x[first], sizeof result);
  return result;
}

template <class T, int N, class Lane>
__device__ inline Vec<T, N> insert(Vec<T, N> x, Lane value, int l) {
  x[l] = value;
  return x;
}

template <class T, int N>
__device__ inline Vec<T, 2 * N> join(Vec<T, N> low, Vec<T, N> high) {
  return bit_cast<Vec<T, 2 * N>>(Vec<Vec<T, N>, 2>{low, high});
}

template <int Bytes>
struct Access;
template <>
struct Access<1> {
  using Word = u8;
};
template <>
struct Access<2> {
  using Word = u16;
};
template <>
struct Access<4> {
  using Word = u32;
};
template <>
struct Access<8> {
  using Word = uint2;
};
template <>
struct Access<16> {
  using Word = uint4;
};

/// N adjacent elements, `Bytes` at a time. The address is a multiple of that.
template <int N, int Bytes, class T>
__device__ inline Vec<T, N> load(const T* p) {
  using Word = typename Access<Bytes>::Word;
  Vec<Word, N * sizeof(T) / Bytes> words;
  EACH_LANE(N * sizeof(T) / Bytes) words[l] = ((const Word*)p)[l];
  return bit_cast<Vec<T, N>>(words);
}

template <int N, int Bytes, class T>
__device__ inline void store(T* p, Vec<T, N> x) {
  using Word = typename Access<Bytes>::Word;
  const auto words = bit_cast<Vec<Word, N * sizeof(T) / Bytes>>(x);
  EACH_LANE(N * sizeof(T) / Bytes)((Word*)p)[l] = words[l];
}

__device__ inline void report(LaunchContext context, int check, i64 index, i64 extent) {
  if (atomicCAS(&context.fault->site, 0ULL, context.site + check) != 0) return;
  context.fault->index = index;
  context.fault->extent = extent;
}

}  // namespace trivet
