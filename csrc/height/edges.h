// What the normals say about the edge between two neighbouring pixels: its rise, which is the change in
// height if the surface is unbroken there, and how far to trust that it is.
//
// Normals cannot show a depth step itself, but a step nearly always comes with signs: the normal turns
// sharply, the nearer side grazes, and the two sides slope differently along the step, so that the rises
// around a loop do not cancel. The constants were fitted to rendered ramps, tears, balls and meshes, with
// and without noise and blur.
#pragma once

#include <cstdint>

#include "../simd.h"

namespace fastps::FASTPS_ISA {

// By value, unlike the standard library's, so that the loops over them vectorise.
FASTPS_INLINE float square(float v) { return v * v; }
FASTPS_INLINE float lesser(float a, float b) { return a < b ? a : b; }
FASTPS_INLINE float greater(float a, float b) { return a > b ? a : b; }
FASTPS_INLINE float within(float v, float low, float high) { return lesser(greater(v, low), high); }

// The edges from each pixel i to i + step. Normals are unit length, or zero where a pixel is absent.
struct EdgesAlong {
  const float *ahead, *aside, *z;  // the normals' components: along the edges, across them, and toward us
  int64_t step;
  float uphill;      // the slope toward i + step is uphill * ahead / z
  float usual_turn;  // the median of turn(), which measures noise and fine texture
  // The least z that a slope is divided by. Noise takes z to zero where the surface is not so steep.
  float grazing = within(2 * __builtin_sqrtf(usual_turn), 0.02f, 0.06f);

  FASTPS_INLINE bool present(int64_t i) const {
    return square(ahead[i]) + square(aside[i]) + square(z[i]) > 0;
  }
  FASTPS_INLINE bool exists(int64_t i) const { return present(i) & present(i + step); }
  FASTPS_INLINE float facing(int64_t i) const { return greater(z[i], grazing); }
  FASTPS_INLINE float slope(int64_t i) const { return uphill * ahead[i] / facing(i); }

  // Squared changes of the normal. That in the image plane is the same all over a ball, even at its outline.
  FASTPS_INLINE float planar_turn(int64_t i) const {
    return square(ahead[i + step] - ahead[i]) + square(aside[i + step] - aside[i]);
  }
  FASTPS_INLINE float turn(int64_t i) const { return planar_turn(i) + square(z[i + step] - z[i]); }
  FASTPS_INLINE float notable_turn() const { return 4 * usual_turn + 0.0035f; }

  // From 0 on a smooth surface to 1 where the normal turns at this edge but not at the next: a crease or
  // step.
  FASTPS_INLINE float kink(int64_t i) const {
    const float beside = lesser(planar_turn(i - step) + 9 * !present(i - step),
                                planar_turn(i + step) + 9 * !present(i + 2 * step));
    const float share = planar_turn(i) / (planar_turn(i) + 2.5f * beside + notable_turn());
    return within((share - 0.3f) / 0.4f, 0, 1);
  }

  // One pixel's part of the rise across a kink: that of half a pixel, unless it is about to turn out of
  // sight. Near an outline the slope's squared cosine falls linearly, and the drop is 2 * slope * distance.
  FASTPS_INLINE float rise_to_kink(int64_t i, int64_t inner) const {
    const float own = slope(i), cosine = 1 / (1 + square(own));
    const float distance = cosine / greater(1 / (1 + square(slope(inner))) - cosine, 1e-9f);
    const bool outline = (distance < 1.2f) & (cosine < 0.25f) & present(inner);
    return outline ? 2 * lesser(distance, 1) * own : within(own, -10, 10) / 2;
  }

  FASTPS_INLINE float rise(int64_t i) const {
    // The chord of a circle is square to the sum of its ends' normals, however steep they are.
    const float smooth = uphill * (ahead[i] + ahead[i + step]) / (facing(i) + facing(i + step));
    const float kinked = rise_to_kink(i, i - step) + rise_to_kink(i + step, i + 2 * step);
    return exists(i) * (smooth + kink(i) * (kinked - smooth));
  }

  // Curl along a line is a step. Curl all around is wrong normals, as on bare metal, and there the signs of a
  // step are not believed.
  FASTPS_INLINE float trust(int64_t i, float rise, float curl, float usual_curl) const {
    return exists(i) *
           (unbroken(i, curl, usual_curl) + lesser(square(700 * usual_curl), 1) / (1 + square(rise)));
  }

  // From 1 where nothing suggests a step, toward 0.
  FASTPS_INLINE float unbroken(int64_t i, float curl, float usual_curl) const {
    const float calm = notable_turn() / (turn(i) + notable_turn());
    const float twisted = (1 - calm) * lesser(curl / (0.05f * usual_turn + 0.002f * turn(i) + 1e-5f), 30);
    // Where the normal hardly turns, curl that stands out of the noise is the only sign, and a sure one.
    const float gentle = calm * calm * (1 - calm) * lesser(square(curl / (10 * usual_curl + 3e-5f)), 1000);
    const float first = slope(i), second = slope(i + step);
    const float outline = kink(i) * lesser(greater(square(first), square(second)), 25) / 10;
    // Things meet what they stand on in concave creases. A convex one may as well be the top of a cliff.
    const float concave = 1 - 0.8f * kink(i) * (second < first);
    return calm * concave * lesser(facing(i), facing(i + step)) / ((1 + twisted + gentle) * (1 + outline));
  }

  // The square of the misfit that noise and creases explain.
  FASTPS_INLINE float slack(int64_t i, float rise, float usual_curl) const {
    return (50 * usual_turn + 6000 * usual_curl + 0.005f) * (1 + square(rise)) + 1.5f * turn(i);
  }
};

}  // namespace fastps::FASTPS_ISA
