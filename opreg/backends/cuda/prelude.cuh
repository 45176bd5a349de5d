// What every generated kernel shares. It includes no header, so NVRTC alone can compile it.
#define DEVICE __device__ __forceinline__

typedef signed char int8;
typedef unsigned char uint8;
typedef short int16;
typedef unsigned short uint16;
typedef int int32;
typedef unsigned uint32;
typedef long long int64;
typedef unsigned long long uint64;
typedef float float32;
typedef double float64;
enum class float16 : uint16 {};
enum class bfloat16 : uint16 {};
enum class boolean : uint8 {};

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_float = same<T, float32> || same<T, float64>;

// Parameters, as schedule.py packs them.

constexpr int BLOCK = 256, WARP = 32;

struct Axis { uint64 size, multiplier, shift; };
template <int RANK> struct Operand { void* base; int64 strides[RANK]; };
template <int RANK, int OPERANDS, class T, int SCALARS> struct Params {
  int64 items, terms, splits, team_bits, length;
  float64 divisor;
  Axis axes[RANK];
  Operand<RANK> operands[OPERANDS];
  T scalars[SCALARS];
};

// Removes an axis from a flat index and gives the position along it. A multiplication does the dividing.
template <class Offset> DEVICE Offset take(Offset& index, const Axis& axis) {
  const Offset whole = index;
  const Offset high = same<Offset, uint32> ? __umulhi(whole, axis.multiplier) : __umul64hi(whole, axis.multiplier);
  index = (high + whole) >> uint32(axis.shift);
  return whole - index * Offset(axis.size);
}

template <class T> DEVICE T least(T a, T b) { return a < b ? a : b; }

// Bit patterns and conversions.

DEVICE uint32 bits(float32 x) { return __float_as_uint(x); }
DEVICE uint64 bits(float64 x) { return __double_as_longlong(x); }
DEVICE uint64 bits(int64 x) { return x; }
DEVICE float32 from_bits(uint32 x) { return __uint_as_float(x); }
DEVICE float64 from_bits(uint64 x) { return __longlong_as_double(x); }

#ifdef __CUDA_ARCH__
DEVICE float32 half_to_float(uint16 x) { float32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
DEVICE uint16 float_to_half(float32 x) { uint16 y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
#endif

DEVICE uint16 float_to_bfloat(float32 x) {
#if __CUDA_ARCH__ >= 800
  uint16 y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
#else
  return x != x ? 0x7FFF : (bits(x) + 0x7FFF + (bits(x) >> 16 & 1)) >> 16;
#endif
}

// To float32 in such a way that rounding again to 16 bits equals rounding once.
DEVICE float32 round_to_odd(float64 x) {
  const float32 near = x;
  const float64 back = near;
  return from_bits((bits(near) - (fabs(back) > fabs(x))) | (back < x || back > x));
}

// A float may lack the type's highest number, but has the power of two after it.
template <class To, class From> DEVICE To saturate(From x) {
  constexpr bool is_signed = To(-1) < 0;
  constexpr uint64 beyond = 1ull << (8 * sizeof(To) - is_signed);
  constexpr To highest = To(beyond - 1), lowest = To(~highest);
  return x != x ? To(0) : x >= From(beyond) ? highest : x <= From(lowest) ? lowest : To(x);
}

template <class To, class From> DEVICE To convert(From x) {
  if constexpr (same<To, From>) return x;
  else if constexpr (same<From, float16>) return convert<To>(half_to_float(uint16(x)));
  else if constexpr (same<From, bfloat16>) return convert<To>(from_bits(uint32(x) << 16));
  else if constexpr (same<From, boolean>) return convert<To>(uint8(x));
  else if constexpr (same<To, boolean>) return boolean(x != 0);
  else if constexpr (same<To, float16> && same<From, float32>) return float16(float_to_half(x));
  else if constexpr (same<To, bfloat16> && same<From, float32>) return bfloat16(float_to_bfloat(x));
  else if constexpr (same<To, float16> || same<To, bfloat16>) return convert<To>(round_to_odd(x));
  else if constexpr (is_float<From> && !is_float<To>) return saturate<To>(x);
  else return To(x);
}

// As on the CPU: x / 0 is 0, and the lowest number over -1 wraps.
DEVICE int64 divide(int64 a, int64 b) { return b == 0 || b == -1 ? int64(bits(a) * bits(b)) : a / b; }

// For results that are rounded to 16 bits. Those that flush subnormals are used where none can matter.
#ifdef __CUDA_ARCH__
#define QUICK(name, instruction) \
  DEVICE float32 name(float32 x) { float32 y; asm(instruction ".f32 %0, %1;" : "=f"(y) : "f"(x)); return y; }
QUICK(quick_exp2, "ex2.approx")
QUICK(quick_flushed_exp2, "ex2.approx.ftz")
QUICK(quick_log2, "lg2.approx")
QUICK(quick_sqrt, "sqrt.approx")
QUICK(quick_reciprocal, "rcp.approx.ftz")
DEVICE float32 quick_divide(float32 a, float32 b) {
  float32 y;
  asm("div.full.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b));
  return y;
}
#endif

// The `random` node, as formula/random.py defines it.
DEVICE uint32 scrambled(uint32 x) {
  x = (x ^ x >> 16) * 0x85EBCA6B;
  x = (x ^ x >> 13) * 0xC2B2AE35;
  return x ^ x >> 16;
}
DEVICE float32 uniform(uint64 position, int32 first_key, int32 second_key) {
  const uint32 inner = scrambled(uint32(position) + first_key) + uint32(position >> 32) * 0x9E3779B9;
  return (scrambled(inner ^ second_key) >> 8) * 0x1p-24f;
}

// The bits of 1 / (2 pi), after one word of zeros.
static __device__ const uint64 TURNS_PER_RADIAN[] = {
    0x0000000000000000, 0x28BE60DB9391054A, 0x7F09D5F47D4D3770, 0x36D8A5664F10E410, 0x7F9458EAF7AEF158,
    0x6DC91B8E909374B8, 0x01924BBA82746487, 0x3F877AC72C4A69CF, 0xBA208D7D4BAED121, 0x3A671C09AD17DF90,
    0x4E64758E60D4CE7D, 0x272117E2EF7E4A0E, 0xC7FE25FFF7816603, 0xFBCBC462D6829B47, 0xDB4D9FB3C9F2C26D,
    0xD3D18FD9A797FA8B, 0x5D49EEB1FAF97C5E, 0xCF41CE7DE294A4BA, 0x9AFED7EC47E35742, 0x1580CC11BF1EDAEA};

// sin(x + quarter_turns pi / 2) for |x| >= 1. CUDA's own sin keeps an array on the stack, which this does not need.
template <class T> __device__ __noinline__ T far_sine(T x, uint64 quarter_turns) {
  if (x - x != 0) return x - x;
  const uint64 pattern = bits(fabs(float64(x))), mantissa = (pattern & ((1ull << 52) - 1)) | 1ull << 52;
  const int skipped = int(pattern >> 52) - 1075 + 64, shift = skipped % 64;  // Earlier bits give whole turns.
  const auto word = [&](int number) {
    const uint64* at = TURNS_PER_RADIAN + skipped / 64 + number;
    return at[0] << shift | at[1] >> 1 >> (63 - shift);
  };
  // The fraction of a turn, to 128 bits
  const uint64 spill = __umul64hi(mantissa, word(2)), low = mantissa * word(1) + spill;
  uint64 high = mantissa * word(0) + __umul64hi(mantissa, word(1)) + (low < spill);
  high += (x < 0 ? 2 - quarter_turns : quarter_turns) << 62;
  const float64 sine = sinpi(int64(high << 1 | low >> 63) * 0x1p-64 + (low << 1) * 0x1p-128);
  return (high + (1ull << 62)) >> 63 ? -sine : sine;
}

// Packs: the neighbours along the last axis that one thread handles at once.

template <class S, int N> struct alignas(sizeof(S) * N < 16 ? sizeof(S) * N : 16) Pack { S lane[N]; };

template <int N, class S> DEVICE uint32 misalignment(const S* at) { return uint64(at) % alignof(Pack<S, N>); }

// Spelled out, because the compiler forgets a pointer's alignment in some loops and then splits the access.
#ifdef __CUDA_ARCH__
DEVICE void load_128(uint32* to, const void* at) {
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "l"(__cvta_generic_to_global(at)) : "memory");
}
DEVICE void store_128(const uint32* from, void* at) {
  asm volatile("st.global.v4.u32 [%4], {%0, %1, %2, %3};"
               :: "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]), "l"(__cvta_generic_to_global(at)) : "memory");
}
#endif

template <class S, int N> DEVICE void load_whole(Pack<S, N>& pack, const S* at) {
  if constexpr (sizeof pack < 16) {
    pack = *reinterpret_cast<const Pack<S, N>*>(at);
  } else {
    uint32 words[sizeof pack / 4];
#pragma unroll
    for (int part = 0; part < sizeof pack / 16; ++part) load_128(words + 4 * part, at + 16 / sizeof(S) * part);
    memcpy(&pack, words, sizeof pack);
  }
}

template <class S, int N> DEVICE void store_whole(const Pack<S, N>& pack, S* at) {
  if constexpr (sizeof pack < 16) {
    *reinterpret_cast<Pack<S, N>*>(at) = pack;
  } else {
    uint32 words[sizeof pack / 4];
    memcpy(words, &pack, sizeof pack);
#pragma unroll
    for (int part = 0; part < sizeof pack / 16; ++part) store_128(words + 4 * part, at + 16 / sizeof(S) * part);
  }
}

template <class S, int N> DEVICE void load_lanes(Pack<S, N>& pack, const S* at, int64 stride, int count) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) pack.lane[lane] = lane < count ? at[lane * stride] : S();
}

template <class S, int N> DEVICE void store_lanes(const Pack<S, N>& pack, S* at, int64 stride, int count) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane)
    if (lane < count) at[lane * stride] = pack.lane[lane];
}

// A lane that is chosen at run time. Indexing would move the array from registers to the stack.
template <class S, int N> DEVICE S lane_of(const S (&lanes)[N], int chosen) {
  S found = lanes[0];
#pragma unroll
  for (int lane = 1; lane < N; ++lane) {
    const S each = lanes[lane];
    found = lane == chosen ? each : found;
  }
  return found;
}

template <class S, int N, class T> DEVICE void set_lane(S (&lanes)[N], int chosen, T value) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    const S old = lanes[lane];
    lanes[lane] = lane == chosen ? S(value) : old;
  }
}

// Reductions. A NaN stays.

enum Reduction { SUM, MAX, MIN };

template <Reduction KIND, class T> DEVICE T combine(T total, T x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (KIND != SUM && same<T, float32>) {
    if constexpr (KIND == MAX) asm("max.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(x));
    else asm("min.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(x));
    return total;
  } else
#endif
  if constexpr (KIND == SUM && is_float<T>) return total + x;
  else if constexpr (KIND == SUM) return bits(total) + bits(x);
  else return (KIND == MAX ? x > total : x < total) || x != x ? x : total;
}

// Gives every thread its team's total, in a fixed order. The whole block must call it.
template <Reduction KIND, class T> DEVICE T across_team(T total, int team) {
  for (int distance = 1; distance < team && distance < WARP; distance *= 2)
    total = combine<KIND>(total, __shfl_xor_sync(0xFFFFFFFF, total, distance));
  if (team > WARP) {
    __shared__ T of_warp[BLOCK / WARP];
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = total;
    __syncthreads();
    const T* ours = of_warp + (threadIdx.x & -team) / WARP;
    total = ours[0];
#pragma unroll 1
    for (int warp = 1; warp < team / WARP; ++warp) total = combine<KIND>(total, ours[warp]);
    __syncthreads();
  }
  return total;
}
