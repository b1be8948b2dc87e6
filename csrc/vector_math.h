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

// 1 / v to 14 bits or better, which is enough for a weight.
FASTPS_INLINE Vec<float> rough_inverse(Vec<float> v) {
#ifdef __AVX512F__
  return _mm512_maskz_rcp14_ps(0xffff, v);
#else
  return 1 / v;
#endif
}

}  // namespace fastps::FASTPS_ISA
