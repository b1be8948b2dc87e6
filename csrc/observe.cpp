// What the stereo networks see of each pixel, in two passes over its lights; `observe` in
// stereo/networks/observations.py specifies it.
#include "lights.h"
#include "parallel.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kVectors = 64 / kWidth;  // a block's; its values stay in the cache between the passes
constexpr float kTiny = 1e-12f, kBrightest = 1e6f;

// One capture's tensors, each starting at a block's first pixel.
template <int C, bool kNear>
struct Block {
  const float *images, *brightness;
  Lights<kNear> lights;
  float *grey, *tint, *summary;
  int64_t light_count, pixels, valid;

  FASTPS_INLINE V read(int64_t k, int v, V (&colour)[C]) const {
    V sum{};
    for (int c = 0; c < C; ++c) {
      const V value = load(images + (k * C + c) * pixels + v * kWidth, valid - v * kWidth) / brightness[k];
      sum += colour[c] = value > 0 ? (value < kBrightest ? value : kBrightest) : 0;
    }
    return sum * (1.0f / C);
  }

  void run() const {
    const int vectors = std::min<int64_t>(kVectors, ceil_div(valid, kWidth));
    V scale[kVectors] = {}, axis[kVectors][C] = {}, colour[C];
    for (int64_t k = 0; k < light_count; ++k) {
      for (int v = 0; v < vectors; ++v) {
        for (int c = 0; c < C; ++c)
          __builtin_prefetch(images + (k * C + c) * pixels + (v + kVectors) * kWidth, 0, 2);
        scale[v] += root(read(k, v, colour));
        for (int c = 0; c < C; ++c) axis[v][c] += colour[c];
      }
    }
    for (int v = 0; v < vectors; ++v) {
      scale[v] = scale[v] * scale[v] / float(light_count * light_count) + kTiny;
      V level{}, strength{};
      for (V& channel : axis[v]) level += channel * (1.0f / C);
      for (V& channel : axis[v]) channel = (channel - level) / (level + light_count * kTiny);
      for (V& channel : axis[v]) strength += channel * channel * (1.0f / C);
      for (V& channel : axis[v]) channel = (channel - strength) / root(strength + 0.01f);
      write(summary, 0, v, scale[v]);
      write(summary, 1, v, root(strength));
    }

    V moments[kVectors][9] = {};
    for (int64_t k = 0; k < light_count; ++k) {
      for (int v = 0; v < vectors; ++v) {
        const auto light = lights.from(v * kWidth)[k];
        const auto [x, y, z] = light;
        const std::array products = {x * x + 2e-5f, y * y + 2e-5f, z * z + 2e-5f, x * y, x * z, y * z};
        const V mean = read(k, v, colour), value = mean / scale[v];
        V along{};
        for (int c = 0; c < C; ++c) along += colour[c] * axis[v][c];
        along /= mean + 0.2f * scale[v];
        write(grey, k, v, value);
        write(tint, k, v, along > -2 ? (along < 2 ? along : 2) : -2);
        const V lit = value / (value + 0.15f), weight = lit * lit / (1 + value * value) + 1e-3f;
        for (int i = 0; i < 6; ++i) moments[v][i] += products[i] * weight;
        for (int i = 0; i < 3; ++i) moments[v][6 + i] += light[i] * weight * value;
      }
    }
    for (int v = 0; v < vectors; ++v)
      for (int i = 0; i < 9; ++i) write(summary, 2 + i, v, moments[v][i] / float(light_count));
  }

  FASTPS_INLINE void write(float* planes, int64_t plane, int v, V value) const {
    store(planes + plane * pixels + v * kWidth, value, valid - v * kWidth);
  }
};

// All contiguous: grey and tint (B, K, P); summary (B, 11, P); images (B, K, C, P); brightness (B, K);
// lights (B, K, 3) or (B, K, 3, P).
void observe(const Tensor& grey, const Tensor& tint, const Tensor& summary, const Tensor& images,
             const Tensor& brightness, const Tensor& lights) {
  const int64_t batch = images.shape[0], count = images.shape[1], pixels = images.shape[3];
  const bool is_near = lights.ndim == 4;
  require(brightness.numel() == batch * count && lights.numel() == batch * count * 3 * (is_near ? pixels : 1),
          "expected one light an image");
  require(images.shape[2] == 1 || images.shape[2] == 3, "expected grey or RGB images");
  const int64_t blocks = ceil_div(pixels, kVectors * kWidth);
  const auto run = [&]<int C, bool kNear>() {
    parallel_for(batch * blocks, count * C * kVectors * kWidth, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t b = index / blocks, first = index % blocks * kVectors * kWidth, at = b * count * pixels;
        Block<C, kNear>{images.data<float>() + at * C + first,
                        brightness.data<float>() + b * count,
                        Lights<kNear>::of(lights, b, first),
                        grey.data<float>() + at + first,
                        tint.data<float>() + at + first,
                        summary.data<float>() + b * 11 * pixels + first,
                        count,
                        pixels,
                        pixels - first}
            .run();
      }
    });
  };
  if (images.shape[2] == 1) return is_near ? run.operator()<1, true>() : run.operator()<1, false>();
  is_near ? run.operator()<3, true>() : run.operator()<3, false>();
}

FASTPS_KERNEL(observe);

}  // namespace
}  // namespace fastps::FASTPS_ISA
