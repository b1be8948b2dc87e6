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

}  // namespace fastps::FASTPS_ISA
