// Lane-wise functions that the vector extensions lack.
#pragma once

#include "simd.h"

namespace fastps::FASTPS_ISA {

template <class V>
FASTPS_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

FASTPS_INLINE Vec<float> root(Vec<float> v) {
  for (int i = 0; i < kLanes<float>; ++i) v[i] = __builtin_sqrtf(v[i]);
  return v;
}

FASTPS_INLINE float root(float value) { return __builtin_sqrtf(value); }

// The natural logarithm of positive, normal numbers, to float32's precision.
FASTPS_INLINE Vec<float> logarithm(Vec<float> v) {
  constexpr int kRootOfHalf = 0x3f3504f3;
  const Ints<float> exponent = ((Ints<float>)v - kRootOfHalf) >> 23;
  const auto mantissa = (Vec<float>)((Ints<float>)v - (exponent << 23));
  // log(m) = 2 atanh(s), and within a factor of root 2 from one, s is at most 0.18.
  const Vec<float> s = (mantissa - 1) / (mantissa + 1), q = s * s;
  return 0.69314718f * __builtin_convertvector(exponent, Vec<float>) +
         s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7))));
}

// e to the power of numbers between -87 and 87, to float32's precision.
FASTPS_INLINE Vec<float> exponential(Vec<float> v) {
  const auto power = __builtin_convertvector(v * 1.44269504f + 127.5f, Ints<float>);  // rounded, and biased
  const auto whole = __builtin_convertvector(power - 127, Vec<float>);
  const Vec<float> r = v - whole * 0.693359375f + whole * 2.12194440e-4f;  // log(2) in two parts
  const Vec<float> tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720));
  return (1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * tail)))) * (Vec<float>)(power << 23);
}

// 1 / v to 14 bits or better, which is enough for a weight.
FASTPS_INLINE Vec<float> rough_inverse(Vec<float> v) {
#ifdef __AVX512F__
  return _mm512_maskz_rcp14_ps(0xffff, v);
#else
  return 1 / v;
#endif
}

}  // namespace fastps::FASTPS_ISA
