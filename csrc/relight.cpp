// A matte surface under new light, in one pass; intrinsic/relighting.py specifies it.
#include "frames/reader.h"
#include "parallel.h"
#include "registry.h"
#include "sh/shading.h"

namespace fastps::FASTPS_ISA {
namespace {

constexpr int kBlock = 128;

// out (H, W, 3), contiguous; normals (1, H, W, 3); albedo (1, H, W, 1 or 3), stored as frames are; light
// (3, 9), already multiplied by the polynomials' weights; direction (3).
void relight(const Tensor& out, const Tensor& normals, const Tensor& albedo, const Tensor& scale,
             const Tensor& table, const Tensor& light, const Tensor& direction, double ambient) {
  const FrameReader surface(normals), colours(albedo, scale, table);
  const int64_t pixels = surface.height() * surface.width();
  require(out.numel() == 3 * pixels && surface.channels() == 3 &&
              colours.height() * colours.width() == pixels && light.numel() == 27 && direction.numel() == 3,
          "expected maps of one size, and a light");
  parallel_for(ceil_div(pixels, kBlock), 9 * kBlock, [&](int64_t begin, int64_t end) {
    sh::Nine<float> lights[3];
    for (int i = 0; i < 27; ++i) lights[i / 9][i % 9] = splat<float>(light.data<float>()[i]);
    const float *toward = direction.data<float>(), floor = ambient;
    const int64_t colour_plane = colours.channels() == 3 ? kBlock : 0;
    alignas(64) float n[3 * kBlock] = {}, colour[3 * kBlock] = {};
    for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock) {
      const int64_t length = std::min<int64_t>(kBlock, pixels - first);
      surface.read(0, first, length, n, kBlock), colours.read(0, first, length, colour, kBlock);
      for (int64_t i = 0; i < length; i += kWidth) {
        const sh::Normal<float> normal{load(n + i), load(n + kBlock + i), load(n + 2 * kBlock + i)};
        const auto [x, y, z] = normal;
        const Floats direct = larger(toward[0] * x + toward[1] * y + toward[2] * z, Floats{}) + floor;
        Floats v[3];
        for (int c = 0; c < 3; ++c) {
          const Floats shading = larger(normal.shade(lights[c]), Floats{}) + direct;
          v[c] =
              x * x + y * y + z * z > 0 ? shading * larger(load(colour + c * colour_plane + i), Floats{}) : 0;
        }
        store_pixels(out.data<float>() + 3 * (first + i), v, length - i);
      }
    }
  });
}

FASTPS_KERNEL(relight);

}  // namespace
}  // namespace fastps::FASTPS_ISA
