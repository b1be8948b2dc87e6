// The directions toward a rig's lights, for a vector of pixels.
#pragma once

#include <array>

#include "vector_math.h"

namespace fastps::FASTPS_ISA {

// Distant lights are (K, 3), and give scalars. Near ones are (K, 3, stride), with a direction a pixel.
template <bool kNear>
struct Lights {
  using Component = std::conditional_t<kNear, Vec<float>, float>;

  const float* values;
  int64_t stride = 1, valid = kLanes<float>;

  // Those of capture `b` of a contiguous (B, K, 3) or (B, K, 3, P) tensor, from `pixel` on.
  static Lights of(const Tensor& lights, int64_t b, int64_t pixel) {
    const int64_t pixels = kNear ? lights.shape[3] : 1;
    return Lights{lights.data<float>() + b * lights.shape[1] * 3 * pixels, pixels, pixels}.from(pixel);
  }

  FASTPS_INLINE Lights from(int64_t pixel) const {
    return kNear ? Lights{values + pixel, stride, valid - pixel} : *this;
  }

  FASTPS_INLINE std::array<Component, 3> operator[](int64_t k) const {
    if constexpr (kNear) {
      const float* x = values + 3 * k * stride;
      return {load(x, valid), load(x + stride, valid), load(x + 2 * stride, valid)};
    } else {
      return {values[3 * k], values[3 * k + 1], values[3 * k + 2]};
    }
  }
};

}  // namespace fastps::FASTPS_ISA
