// Enough of CUDA for g++ to run the generated kernels on the host. Threads are fibers that switch at barriers.
#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__
#define __forceinline__ static inline
#define __noinline__ static
#define __launch_bounds__(threads)
#define __shared__ static

// Declared here because <math.h> alone would double the time of a compilation.
#define UNARY(name) extern "C" { double name(double) noexcept; float name##f(float) noexcept; }
UNARY(fabs) UNARY(sqrt) UNARY(floor) UNARY(exp) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(tanh) UNARY(erf) UNARY(erfc) UNARY(exp2) UNARY(log2)
extern "C" {
double pow(double, double) noexcept, fma(double, double, double) noexcept;
float powf(float, float) noexcept, fmaf(float, float, float) noexcept;
long double sinl(long double) noexcept;
}
#define sinpi(x) double(sinl((x) * 3.14159265358979323846264338L))

#define __float_as_uint(x) __builtin_bit_cast(unsigned, x)
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
#define __umul64hi(a, b) (unsigned long long)((unsigned __int128)(a) * (b) >> 64)
#define __umulhi(a, b) unsigned((unsigned long long)unsigned(a) * unsigned(b) >> 32)
#define half_to_float(x) float(__builtin_bit_cast(_Float16, x))
#define float_to_half(x) __builtin_bit_cast(unsigned short, _Float16(x))

// The approximate instructions, with errors of 1 to 4 ULP whose sign the last bit decides. Powers of two are exact.
static inline float off_by(float y, float error) {
  const unsigned pattern = __float_as_uint(y);
  return pattern << 9 == 0 ? y : pattern & 1 ? y + error : y - error;
}
static inline float off(float y, float relative) { return off_by(y, y * relative); }
static inline float quick_exp2(float x) { return off(exp2f(x), 0x1p-22f); }
static inline float quick_log2(float x) { return x > 0.5f && x < 2 ? off_by(log2f(x), 0x1p-22f) : off(log2f(x), 0x1p-22f); }
static inline float quick_sqrt(float x) { return off(sqrtf(x), 0x1p-23f); }
static inline float quick_divide(float a, float b) { return off(a / b, 0x1p-22f); }
static inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? 0 * x : x; }
static inline float quick_flushed_exp2(float x) { return flushed(quick_exp2(x)); }
static inline float quick_reciprocal(float x) { return flushed(off(1 / flushed(x), 0x1p-23f)); }

// A GPU faults on a wide access that is not aligned.
template <class T> static T* aligned(T* at) { return (unsigned long)at % 16 ? abort(), at : at; }
#define load_128(to, at) memcpy(to, aligned(at), 16)
#define store_128(from, at) memcpy(aligned(at), from, 16)

struct Index { unsigned x; };
extern Index threadIdx, blockIdx, gridDim;
void __syncthreads();
unsigned long long exchange(unsigned long long mine, int distance);

template <class T> static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  if (mask != 0xFFFFFFFF) abort();
  unsigned long long word = 0;
  memcpy(&word, &value, sizeof value);
  word = exchange(word, distance);
  memcpy(&value, &word, sizeof value);
  return value;
}

// Like the driver, takes the size of the parameters from the kernel. Gives that size.
template <class Params> static long enter(void (*kernel)(Params), const void* params) {
  if (params) kernel(*static_cast<const Params*>(params));
  return sizeof(Params);
}
#define EXPORT(kernel) extern "C" long enter_##kernel(const void* params) { return enter(kernel, params); }
