// Between pixels of three values (rgbrgb...) and one vector a channel, in two shuffles a vector.
#pragma once

#include <algorithm>
#include <utility>

#include "../simd.h"

namespace fastps::FASTPS_ISA {

using Floats = Vec<float>;
inline constexpr int kWidth = kLanes<float>;

// Lane i of the result is element kSource(kVector, i) of the three vectors laid end to end.
template <int (*kSource)(int, int), int kVector, int... I>
FASTPS_INLINE Floats pick(const Floats (&v)[3], std::integer_sequence<int, I...>) {
  constexpr int kThird = 2 * kWidth;
  const Floats two =
      __builtin_shufflevector(v[0], v[1], (kSource(kVector, I) < kThird ? kSource(kVector, I) : -1)...);
  return __builtin_shufflevector(two, v[2],
                                 (kSource(kVector, I) < kThird ? I : kSource(kVector, I) - kWidth)...);
}

template <int (*kSource)(int, int)>
FASTPS_INLINE void rearrange(Floats (&v)[3]) {
  constexpr auto lanes = std::make_integer_sequence<int, kWidth>{};
  const Floats a = pick<kSource, 0>(v, lanes), b = pick<kSource, 1>(v, lanes), c = pick<kSource, 2>(v, lanes);
  v[0] = a, v[1] = b, v[2] = c;
}

constexpr int place_in_pixels(int channel, int lane) { return 3 * lane + channel; }

constexpr int place_in_channels(int vector, int lane) {
  const int element = vector * kWidth + lane;
  return element % 3 * kWidth + element / 3;
}

FASTPS_INLINE void deinterleave(Floats (&v)[3]) { rearrange<place_in_pixels>(v); }
FASTPS_INLINE void interleave(Floats (&v)[3]) { rearrange<place_in_channels>(v); }

// Interleaves three channels, and stores their first min(count, kWidth) pixels.
FASTPS_INLINE void store_pixels(float* target, Floats (&v)[3], int64_t count) {
  interleave(v);
  for (int c = 0; c < 3; ++c) store(target + c * kWidth, v[c], std::max<int64_t>(3 * count - c * kWidth, 0));
}

}  // namespace fastps::FASTPS_ISA
