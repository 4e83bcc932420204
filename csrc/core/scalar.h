// The operations that the numerics need of a value, for one double. cpu/pack.h gives the same for a vector.
#pragma once

#include <math.h>
#include <string.h>

#include "../api.h"

#ifdef __CUDACC__
#define HPF_INLINE __host__ __device__ __forceinline__
#define HPF_STAGE __device__ __forceinline__
#define HPF_RARE __device__ __noinline__
#define HPF_UNROLL _Pragma("unroll")
#define HPF_ROLLED _Pragma("unroll 1")
#else
#define HPF_INLINE inline __attribute__((always_inline))
#define HPF_STAGE __attribute__((noinline))
#define HPF_RARE HPF_STAGE
#define HPF_UNROLL _Pragma("GCC unroll 8")
#define HPF_ROLLED
#endif

// The core is compiled once for each instruction set. Internal linkage keeps the linker from mixing them.
namespace {

constexpr double kInfinity = __builtin_huge_val();
constexpr double kNaN = __builtin_nan("");
constexpr int64_t kMantissa = 0x000fffffffffffff, kExponentOfOne = 0x3ff0000000000000;

// left > right ? yes : no, which is `no` if either is NaN.
HPF_INLINE double if_above(double left, double right, double yes, double no) { return left > right ? yes : no; }
HPF_INLINE double if_number(double value, double yes, double no) { return value == value ? yes : no; }
// `right` if either is NaN.
HPF_INLINE double larger(double left, double right) { return left > right ? left : right; }
HPF_INLINE double lesser(double left, double right) { return left < right ? left : right; }
HPF_INLINE double magnitude(double value) { return fabs(value); }
HPF_INLINE bool any_nonzero(double value) { return value != 0; }
HPF_INLINE double& lane(double& value, int) { return value; }

// Scales a positive value into [1, 2) and returns the biased exponent that it had.
HPF_INLINE double take_exponent(double& value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  const int64_t mantissa = (bits & kMantissa) | kExponentOfOne;
  memcpy(&value, &mantissa, sizeof bits);
  return static_cast<double>(bits >> 52);
}

HPF_INLINE double read(const HpfArray& array, int64_t at) {
  return array.is_double ? static_cast<const double*>(array.data)[at] : static_cast<const float*>(array.data)[at];
}

HPF_INLINE void write(const HpfArray& array, int64_t at, double value) {
  if (array.is_double) static_cast<double*>(array.data)[at] = value;
  else static_cast<float*>(array.data)[at] = static_cast<float>(value);
}

HPF_INLINE int64_t smaller(int64_t left, int64_t right) { return left < right ? left : right; }

}  // namespace
