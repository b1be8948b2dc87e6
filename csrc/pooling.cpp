// The refining network's per-observation stage; fastps/stereo/pooling/reference.py specifies it.
// Features are computed with one pixel a lane, the two layers with one unit a lane, and nothing but the
// pooled codes leaves the first-level cache.
#include "parallel.h"
#include "registry.h"
#include "vector_math.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kPixels = kLanes<float>;
constexpr int kFeatures = 12, kWidth = 32;
constexpr int kParts = kWidth / kLanes<float>;
constexpr int kRows = (kVectorBytes == 64 ? 16 : 8) / kParts;  // pixels whose sums fill half the registers

// A vector of pixels under one rig, and what their observations share.
struct Block {
  const float *grey, *tint, *lights;
  int64_t light_count, stride, valid;
  V x, y, z, cos, sin, albedo;
  float mean_x, mean_y;

  FASTPS_INLINE void fit(const float* normals) {
    x = load(normals, valid), y = load(normals + stride, valid), z = load(normals + 2 * stride, valid);
    const V leaning = x + 1e-6f, inverse = 1 / root(leaning * leaning + y * y + 1e-20f);
    cos = leaning * inverse, sin = y * inverse;
    V shown{}, expected{};
    mean_x = mean_y = 0;
    for (int64_t k = 0; k < light_count; ++k) {
      const float* light = lights + 3 * k;
      const V value = load(grey + k * stride, valid);
      const V lit = larger(light[0] * x + light[1] * y + light[2] * z, V{});
      const V trust = lit / (1 + value * value);
      shown += trust * value, expected += trust * lit;
      mean_x += light[0], mean_y += light[1];
    }
    albedo = (shown + 1e-3f) / (expected + 1e-3f);
    mean_x /= light_count, mean_y /= light_count;
  }

  FASTPS_INLINE void describe(int64_t k, float (*features)[kPixels]) const {
    // Lights lie too far apart in memory for the hardware to foresee the next block's reads.
    __builtin_prefetch(grey + k * stride + 16);
    __builtin_prefetch(tint + k * stride + 16);
    const float light_x = lights[3 * k], light_y = lights[3 * k + 1], light_z = lights[3 * k + 2];
    const V value = load(grey + k * stride, valid);
    const V facing = light_x * x + light_y * y + light_z * z;
    const V toward_half = (facing + z) * (1 / __builtin_sqrtf(2.001f + 2 * light_z));
    const V predicted = albedo * larger(facing, V{}), error = value - predicted;
    const V residual = error / (larger(error, -error) + 0.1f * (value + predicted) + 0.01f);
    const V listed[kFeatures] = {
        2 * (light_x * cos + light_y * sin),
        2 * (light_y * cos - light_x * sin),
        2 * facing - 1,
        4 * root(larger(1 - toward_half, V{})) - 1.5f,
        3 * value / (value + 0.15f) - 2,
        4 * value / (value + 3) - 1,
        2 * residual,
        6 * residual * ((light_x - mean_x) * cos + (light_y - mean_y) * sin),
        6 * residual * ((light_y - mean_y) * cos - (light_x - mean_x) * sin),
        2 * load(tint + k * stride, valid),
        splat<float>(3 * light_z - 2),
        3 * z - 2,
    };
    for (int f = 0; f < kFeatures; ++f) store(features[f], listed[f]);
  }
};

// sums[row] += inputs[row] * weights, where inputs[row][i] lies at row * row_step + i * input_step.
template <int count, int row_step, int input_step>
FASTPS_INLINE void multiply(V (&sums)[kRows][kParts], const float* inputs, const float* weights) {
#pragma GCC unroll 2
  for (int i = 0; i < count; ++i) {
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const float input = inputs[row * row_step + i * input_step];
#pragma GCC unroll 8
      for (int part = 0; part < kParts; ++part) {
        sums[row][part] += input * load(weights + i * kWidth + part * kLanes<float>);
      }
    }
  }
}

template <class Body>
FASTPS_INLINE void each_sum(Body&& body) {
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kParts; ++i) body(i / kParts, i % kParts, i % kParts * kLanes<float>);
}

template <class T>
void pool_block(const Block& block, const T* query, const float* first, const float* second,
                const float* bias, T* pooled) {
  V start[kPixels][kParts] = {}, total[kPixels][kParts] = {}, peak[kPixels][kParts] = {};
  for (int i = 0; i < block.valid * kParts; ++i)
    start[i / kParts][i % kParts] = load(query + i * kLanes<float>);

  alignas(64) float features[kFeatures][kPixels], hidden[kPixels][kWidth];
  for (int64_t k = 0; k < block.light_count; ++k) {
    block.describe(k, features);
    V sums[kRows][kParts];
    for (int top = 0; top < kPixels; top += kRows) {
      each_sum([&](int row, int part, int) { sums[row][part] = start[top + row][part]; });
      multiply<kFeatures, 1, kPixels>(sums, features[0] + top, first);
      each_sum(
          [&](int row, int part, int at) { store(hidden[top + row] + at, larger(sums[row][part], V{})); });
    }
    for (int top = 0; top < kPixels; top += kRows) {
      each_sum([&](int row, int part, int at) { sums[row][part] = load(bias + at); });
      multiply<kWidth, kWidth, 1>(sums, hidden[top], second);
      each_sum([&](int row, int part, int) {
        const V code = larger(sums[row][part], V{});
        total[top + row][part] += code;
        peak[top + row][part] = larger(peak[top + row][part], code);
      });
    }
  }

  for (int pixel = 0; pixel < block.valid; ++pixel) {
    for (int part = 0; part < kParts; ++part) {
      T* target = pooled + 2 * kWidth * pixel + part * kLanes<float>;
      store(target, total[pixel][part] * (2.0f / block.light_count));
      store(target + kWidth, peak[pixel][part]);
    }
  }
}

// All tensors are contiguous, and the layers are (inputs, kWidth). `query` and `pooled` may be bfloat16.
void pool_observations(const Tensor& pooled, const Tensor& grey, const Tensor& tint, const Tensor& lights,
                       const Tensor& normals, const Tensor& query, const Tensor& first, const Tensor& second,
                       const Tensor& bias) {
  const int64_t batch = grey.shape[0], count = grey.shape[1], pixels = grey.shape[2];
  require(tint.numel() == grey.numel() && lights.numel() == batch * count * 3 &&
              normals.numel() == batch * 3 * pixels && query.numel() == batch * pixels * kWidth &&
              pooled.numel() == 2 * query.numel() && first.numel() == kFeatures * kWidth &&
              second.numel() == kWidth * kWidth && bias.numel() == kWidth,
          "pool_observations: the tensors' sizes disagree");
  const int64_t blocks = ceil_div(pixels, kPixels);
  const auto run = [&]<class T>() {
    parallel_for(batch * blocks, count * kPixels * kWidth, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const int64_t b = index / blocks, pixel = index % blocks * kPixels, row = b * pixels + pixel;
        Block block;
        block.grey = grey.data<float>() + b * count * pixels + pixel;
        block.tint = tint.data<float>() + b * count * pixels + pixel;
        block.lights = lights.data<float>() + b * count * 3;
        block.light_count = count, block.stride = pixels,
        block.valid = std::min<int64_t>(kPixels, pixels - pixel);
        block.fit(normals.data<float>() + b * 3 * pixels + pixel);
        pool_block(block, query.data<T>() + row * kWidth, first.data<float>(), second.data<float>(),
                   bias.data<float>(), pooled.data<T>() + row * 2 * kWidth);
      }
    });
  };
  query.dtype == Dtype::kBFloat16 ? run.operator()<BFloat16>() : run.operator()<float>();
}

}  // namespace

FASTPS_KERNEL(pool_observations);

}  // namespace fastps::FASTPS_ISA
