// A photo's parts at full size, from the fits of intrinsic/upsampling.py. `Analysis.draw` specifies it.
#include "frames/triples.h"
#include "parallel.h"
#include "registry.h"
#include "vector_math.h"

namespace fastps::FASTPS_ISA {
namespace {

constexpr int kFits = 10;

// The maps are (r, W, 3) with contiguous rows. The others are contiguous: photo (1, 1 or 3, r, W); inside
// (1, 1, r, W) or None; fits (kFits, n, W); and weights (r, n), of which a row has at most two neighbours.
void draw_parts(const Tensor& reflectance, const Tensor& shading, const Tensor& normals, const Tensor& photo,
                const Tensor& inside, const Tensor& fits, const Tensor& weights, double floor) {
  const int64_t height = photo.shape[2], width = photo.shape[3], near = fits.shape[1];
  for (const Tensor* map : {&reflectance, &shading, &normals})
    require(map->shape[0] == height && map->shape[1] == width, "expected maps of the photo's size");
  require(fits.numel() == kFits * near * width && weights.numel() == height * near &&
              (!inside || inside.numel() == height * width),
          "expected fits, weights and a mask for the photo's size");
  const int64_t plane = photo.shape[1] == 3 ? height * width : 0;
  parallel_for(height, kFits * width, [&](int64_t begin, int64_t end) {
    const float darkest = floor, log_darkest = __builtin_logf(darkest);
    for (int64_t y = begin; y < end; ++y) {
      const float* row = weights.data<float>() + y * near;
      const int64_t above = std::find_if(row, row + near - 1, [](float weight) { return weight > 0; }) - row;
      const float *upper = fits.data<float>() + above * width, *lower = upper + (above + 1 < near) * width;
      const float share = row[above];
      for (int64_t x = 0; x < width; x += kWidth) {
        const int64_t count = width - x;
        Floats fit[kFits], colour[3], light[3], normal[3];
        for (int i = 0; i < kFits; ++i) {
          const int64_t at = i * near * width + x;
          fit[i] = share * load(upper + at, count) + (1 - share) * load(lower + at, count);
        }
        for (int c = 0; c < 3; ++c) colour[c] = load(photo.data<float>() + c * plane + y * width + x, count);
        const Floats guide = logarithm(colour[0] + colour[1] + colour[2] + darkest) - log_darkest;
        const Floats kept = inside ? load(inside.data<float>() + y * width + x, count) : splat<float>(1);
        for (int c = 0; c < 3; ++c) {
          const Floats log_light = fit[c] + fit[6] * guide;
          light[c] = exponential(log_light > -80 ? (log_light < 80 ? log_light : 80) : -80);
          colour[c] = colour[c] / light[c] * kept, light[c] *= kept;
          normal[c] = fit[3 + c] + fit[7 + c] * guide;
        }
        normal[2] += 1e-6f;
        const Floats scale =
            kept / root(normal[0] * normal[0] + normal[1] * normal[1] + normal[2] * normal[2] + 1e-20f);
        for (Floats& part : normal) part *= scale;
        const auto at = [&](const Tensor& map) { return map.data<float>() + y * map.stride[0] + 3 * x; };
        store_pixels(at(reflectance), colour, count), store_pixels(at(shading), light, count);
        store_pixels(at(normals), normal, count);
      }
    }
  });
}

FASTPS_KERNEL(draw_parts);

}  // namespace
}  // namespace fastps::FASTPS_ISA
