// A value with one system in each lane: two hardware vectors, so that one's division hides behind the other's.
#pragma once

#include "../core/places.h"

namespace {

#if defined(__AVX512F__)
constexpr int kWidth = 8;
#elif defined(__AVX2__)
constexpr int kWidth = 4;
#else
constexpr int kWidth = 2;
#endif

typedef double Vector __attribute__((vector_size(8 * kWidth)));
typedef int64_t Bits __attribute__((vector_size(8 * kWidth)));
typedef float FloatVector __attribute__((vector_size(4 * kWidth)));

struct Pack {
  Vector half[2];
  Pack() = default;
  HPF_INLINE Pack(double value) : half{value - Vector{}, value - Vector{}} {}
  HPF_INLINE Pack(Vector low, Vector high) : half{low, high} {}
  // Spelled out, or GCC copies a Pack through memory in small pieces.
  HPF_INLINE Pack(const Pack& other) : half{other.half[0], other.half[1]} {}
  HPF_INLINE Pack& operator=(const Pack& other) {
    half[0] = other.half[0];
    half[1] = other.half[1];
    return *this;
  }
};

#define HPF_OPERATOR(op)                                           \
  HPF_INLINE Pack operator op(const Pack& left, const Pack& right) { \
    return {left.half[0] op right.half[0], left.half[1] op right.half[1]}; \
  }
HPF_OPERATOR(+)
HPF_OPERATOR(-)
HPF_OPERATOR(*)
HPF_OPERATOR(/)
#undef HPF_OPERATOR

HPF_INLINE Pack if_above(const Pack& left, const Pack& right, const Pack& yes, const Pack& no) {
  return {left.half[0] > right.half[0] ? yes.half[0] : no.half[0],
          left.half[1] > right.half[1] ? yes.half[1] : no.half[1]};
}

HPF_INLINE Pack if_number(const Pack& value, const Pack& yes, const Pack& no) {
  return {value.half[0] == value.half[0] ? yes.half[0] : no.half[0],
          value.half[1] == value.half[1] ? yes.half[1] : no.half[1]};
}

// GCC would compare and blend, where AVX2 has one instruction.
#if defined(__AVX2__) && !defined(__AVX512F__)
HPF_INLINE Vector larger(Vector left, Vector right) { return __builtin_ia32_maxpd256(left, right); }
HPF_INLINE Vector lesser(Vector left, Vector right) { return __builtin_ia32_minpd256(left, right); }
#else
HPF_INLINE Vector larger(Vector left, Vector right) { return left > right ? left : right; }
HPF_INLINE Vector lesser(Vector left, Vector right) { return left < right ? left : right; }
#endif

HPF_INLINE Pack larger(const Pack& left, const Pack& right) {
  return {larger(left.half[0], right.half[0]), larger(left.half[1], right.half[1])};
}

HPF_INLINE Pack lesser(const Pack& left, const Pack& right) {
  return {lesser(left.half[0], right.half[0]), lesser(left.half[1], right.half[1])};
}

HPF_INLINE Pack magnitude(const Pack& value) {
  return {(Vector)((Bits)value.half[0] & INT64_MAX), (Vector)((Bits)value.half[1] & INT64_MAX)};
}

HPF_INLINE double& lane(Pack& value, int at) { return reinterpret_cast<double*>(&value)[at]; }

HPF_INLINE bool any_nonzero(Pack value) {
  bool any = false;
  for (int at = 0; at < 2 * kWidth; ++at) any |= lane(value, at) != 0;
  return any;
}

HPF_INLINE Vector take_exponent(Vector& value) {
  const Bits bits = (Bits)value;
  value = (Vector)((bits & kMantissa) | kExponentOfOne);
  // Or-ing a small integer into the bits of 2^52 converts it, which AVX2 has no instruction for.
  return (Vector)((bits >> 52) | 0x4330000000000000) - 0x1p52;
}

HPF_INLINE Pack take_exponent(Pack& value) { return {take_exponent(value.half[0]), take_exponent(value.half[1])}; }

// Swaps the off-diagonal S x S blocks of two rows that lie S apart.
template <int S, int... I>
HPF_INLINE void swap_blocks(Vector& top, Vector& bottom) {
  if constexpr (sizeof...(I) < kWidth) {
    swap_blocks<S, I..., sizeof...(I)>(top, bottom);
  } else {
    const Vector a = top, b = bottom;
#ifdef __clang__
    top = __builtin_shufflevector(a, b, (I & S ? kWidth + I - S : I)...);
    bottom = __builtin_shufflevector(a, b, (I & S ? kWidth + I : I + S)...);
#else
    top = __builtin_shuffle(a, b, Bits{(I & S ? kWidth + I - S : I)...});
    bottom = __builtin_shuffle(a, b, Bits{(I & S ? kWidth + I : I + S)...});
#endif
  }
}

template <int S = 1>
HPF_INLINE void transpose(Vector (&rows)[kWidth]) {
  HPF_UNROLL
  for (int row = 0; row < kWidth; ++row)
    if (!(row & S)) swap_blocks<S>(rows[row], rows[row | S]);
  if constexpr (2 * S < kWidth) transpose<2 * S>(rows);
}

HPF_INLINE Vector load_vector(const double* from) {
  Vector vector;
  memcpy(&vector, from, sizeof vector);
  return vector;
}

HPF_INLINE Vector load_vector(const float* from) {
  FloatVector vector;
  memcpy(&vector, from, sizeof vector);
  return __builtin_convertvector(vector, Vector);
}

HPF_INLINE void store_vector(double* to, Vector vector) { memcpy(to, &vector, sizeof vector); }

HPF_INLINE void store_vector(float* to, Vector vector) {
  const FloatVector narrow = __builtin_convertvector(vector, FloatVector);
  memcpy(to, &narrow, sizeof narrow);
}

}  // namespace
