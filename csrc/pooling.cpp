// The refining network's per-observation stage; fastps/stereo/pooling/reference.py specifies it.
// Features are computed with one pixel a lane, the two layers with one unit a lane, and nothing but the
// pooled codes leaves the first-level cache.
#include <optional>

#include "lights.h"
#include "parallel.h"
#include "products.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kPixels = kLanes<float>;
constexpr int kFeatures = 12, kPadded = 16, kWidth = 32;
constexpr int kChunk = 64;  // pixels that sum their gradients of the layers into one share
constexpr int kParts = kWidth / kLanes<float>;
constexpr int kRows = (kVectorBytes == 64 ? 16 : 8) / kParts;  // pixels whose sums fill half the registers

// A vector of pixels under one rig, and what their observations share.
template <bool kNear>
struct Block {
  const float *grey, *tint;
  Lights<kNear> lights;
  int64_t light_count, stride, valid;
  V x, y, z, cos, sin, albedo;
  typename Lights<kNear>::Component mean_x{}, mean_y{};

  FASTPS_INLINE void fit(const float* normals) {
    x = load(normals, valid), y = load(normals + stride, valid), z = load(normals + 2 * stride, valid);
    const V leaning = x + 1e-6f, inverse = 1 / root(leaning * leaning + y * y + 1e-20f);
    cos = leaning * inverse, sin = y * inverse;
    V shown{}, expected{};
    for (int64_t k = 0; k < light_count; ++k) {
      const auto light = lights[k];
      const V value = load(grey + k * stride, valid);
      const V lit = larger(light[0] * x + light[1] * y + light[2] * z, V{});
      const V trust = lit / (1 + value * value);
      shown += trust * value, expected += trust * lit;
      mean_x += light[0], mean_y += light[1];
    }
    albedo = (shown + 1e-3f) / (expected + 1e-3f);
    mean_x /= float(light_count), mean_y /= float(light_count);
  }

  FASTPS_INLINE std::array<V, kFeatures> describe(int64_t k) const {
    // Lights lie too far apart in memory for the hardware to foresee the next block's reads.
    __builtin_prefetch(grey + k * stride + 16);
    __builtin_prefetch(tint + k * stride + 16);
    const auto [light_x, light_y, light_z] = lights[k];
    const V value = load(grey + k * stride, valid);
    const V facing = light_x * x + light_y * y + light_z * z;
    const V toward_half = (facing + z) * (1 / root(2.001f + 2 * light_z));
    const V predicted = albedo * larger(facing, V{}), error = value - predicted;
    const V residual = error / (larger(error, -error) + 0.1f * (value + predicted) + 0.01f);
    return {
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
        3 * light_z - 2 - V{},
        3 * z - 2,
    };
  }
};

using Units = V[kParts];

FASTPS_INLINE const float* flat(const Units* rows) { return reinterpret_cast<const float*>(rows); }

// finish(row, part, start(row, part) + inputs[row] * weights), where inputs[row][i] lies at
// row * row_step + i * input_step.
template <int rows, int count, int row_step, int input_step, class T = float, class Start, class Finish>
FASTPS_INLINE void multiply(const float* inputs, const float* weights, Start&& start, Finish&& finish) {
  for (int top = 0; top < rows; top += kRows) {
    V sums[kRows * kParts];
#pragma GCC unroll 16
    for (int s = 0; s < kRows * kParts; ++s) sums[s] = start(top + s / kParts, s % kParts);
#pragma GCC unroll 2
    for (int i = 0; i < count; ++i) {
#pragma GCC unroll 16
      for (int s = 0; s < kRows * kParts; ++s) {
        const V input = splat_word(inputs + (top + s / kParts) * row_step + i * input_step);
        sums[s] = accumulate<T>(sums[s], input, load(weights + i * kWidth + s % kParts * kLanes<float>));
      }
    }
#pragma GCC unroll 16
    for (int s = 0; s < kRows * kParts; ++s) finish(top + s / kParts, s % kParts, sums[s]);
  }
}

// sums += transposed(inputs) * gradients, over a block's pixels.
template <int rows, int row_step, int pixel_step>
FASTPS_INLINE void add_outer(Units* sums, const float* inputs, const Units* gradients) {
  multiply<rows, kPixels, row_step, pixel_step>(
      inputs, flat(gradients), [&](int row, int part) { return sums[row][part]; },
      [&](int row, int part, V sum) { sums[row][part] = sum; });
}

template <class T>
void load_rows(Units* rows, const T* source, int64_t stride, int64_t count) {
  for (int i = 0; i < count * kParts; ++i)
    rows[i / kParts][i % kParts] = load(source + i / kParts * stride + i % kParts * kLanes<float>);
}

template <class T>
void store_rows(T* target, int64_t stride, const Units* rows, int64_t count, float factor = 1) {
  for (int i = 0; i < count * kParts; ++i)
    store(target + i / kParts * stride + i % kParts * kLanes<float>, rows[i / kParts][i % kParts] * factor);
}

// The layers' gradients, in the order in which they are returned.
struct Shares {
  Units first[kPadded], second[kWidth], bias;
};

// The layers' weights in bfloat16, two inputs to a word.
struct PairedLayers {
  Units first[kFeatures / 2], second[kWidth / 2];

  PairedLayers(const float* first, const float* second) {
    pair(this->first, first), pair(this->second, second);
  }

  template <int count>
  static void pair([[maybe_unused]] Units (&words)[count], [[maybe_unused]] const float* weights) {
#ifdef __AVX512F__
    for (int i = 0; i < count * kParts; ++i) {
      const float* even = weights + i / kParts * 2 * kWidth + i % kParts * kLanes<float>;
      words[i / kParts][i % kParts] = pair_up(load(even), load(even + kWidth));
    }
#endif
  }
};

template <bool kNear>
struct Network {
  const Block<kNear>& block;
  const float *first, *second, *bias;  // the weights are (inputs, kWidth)
  Units query[kPixels] = {}, hidden[kPixels] = {}, total[kPixels] = {}, peak[kPixels] = {};
  alignas(64) float features[kPadded][kPixels] = {};

  // Calls take(pixel, part, code) with the codes under light k.
  template <class Take>
  FASTPS_INLINE void encode(int64_t k, Take&& take) {
    const auto described = block.describe(k);
    for (int f = 0; f < kFeatures; ++f) store(features[f], described[f]);
    multiply<kPixels, kFeatures, 1, kPixels>(
        features[0], first, [&](int row, int part) { return query[row][part]; },
        [&](int row, int part, V sum) { hidden[row][part] = at_least(sum, V{}); });
    multiply<kPixels, kWidth, kWidth, 1>(
        flat(hidden), second, [&](int, int part) { return load(bias + part * kLanes<float>); },
        [&](int row, int part, V sum) { take(row, part, at_least(sum, V{})); });
  }

  FASTPS_INLINE void pool(int row, int part, V code) {
    total[row][part] += code;
    peak[row][part] = at_least(peak[row][part], code);
  }

  void forward() {
    for (int64_t k = 0; k < block.light_count; ++k)
      encode(k, [&](int row, int part, V code) { pool(row, part, code); });
  }

  // Also adds the pixels' codes, times their weights, to each light's row of `by_light`.
  void forward(V weights, float* by_light) {
    for (int64_t k = 0; k < block.light_count; ++k) {
      Units sums;
      load_rows(&sums, by_light + k * kWidth, 0, 1);
      encode(k, [&](int row, int part, V code) { pool(row, part, code), sums[part] += weights[row] * code; });
      store_rows(by_light + k * kWidth, 0, &sums, 1);
    }
  }

  // The same as `forward` in half the products, with the layers and their inputs rounded to bfloat16.
  void forward([[maybe_unused]] const PairedLayers& layers) {
#ifdef __AVX512F__
    const auto describe = [&](int64_t k) FASTPS_LAMBDA {
      const auto described = block.describe(k);
      for (int f = 0; f < kFeatures; f += 2) store(features[f / 2], pair_up(described[f], described[f + 1]));
    };
    describe(0);
    for (int64_t k = 0; k < block.light_count; ++k) {
      V low;
      multiply<kPixels, kFeatures / 2, 1, kPixels, BFloat16>(
          features[0], flat(layers.first), [&](int row, int part) { return query[row][part]; },
          [&](int row, int part, V sum) {
            if (part == 0) return void(low = sum);
            hidden[row][0] = (V)_mm512_max_epi16(round_both(low, sum), __m512i{});
          });
      if (k + 1 < block.light_count) describe(k + 1);  // early, so that its divisions overlap the products
      multiply<kPixels, kWidth / 2, kWidth, 1, BFloat16>(
          flat(hidden), flat(layers.second), [&](int, int part) { return load(bias + part * kLanes<float>); },
          [&](int row, int part, V sum) { pool(row, part, at_least(sum, V{})); });
    }
#endif
  }

  void backward(const Units* grad_mean, const Units* grad_peak, Units* grad_query, Shares& shares) {
    Units winner[kPixels] = {}, grad_code[kPixels], grad_hidden[kPixels];
    for (int64_t k = 0; k < block.light_count; ++k) {
      encode(k, [&](int row, int part, V code) {
        winner[row][part] = code > peak[row][part] ? splat<float>(k) : winner[row][part];
        peak[row][part] = larger(peak[row][part], code);
      });
    }
    alignas(64) float transposed[kWidth * kWidth];
    for (int i = 0; i < kWidth * kWidth; ++i) transposed[i] = second[i % kWidth * kWidth + i / kWidth];

    const float each = 2.0f / block.light_count;
    for (int64_t k = 0; k < block.light_count; ++k) {
      encode(k, [&](int row, int part, V code) {
        const V grad =
            grad_mean[row][part] * each + (winner[row][part] == float(k) ? grad_peak[row][part] : 0);
        shares.bias[part] += grad_code[row][part] = code > 0 ? grad : 0;
      });
      multiply<kPixels, kWidth, kWidth, 1>(
          flat(grad_code), transposed, [](int, int) { return V{}; },
          [&](int row, int part, V sum) {
            grad_query[row][part] += grad_hidden[row][part] = hidden[row][part] > 0 ? sum : 0;
          });
      add_outer<kWidth, 1, kWidth>(shares.second, flat(hidden), grad_code);
      add_outer<kPadded, kPixels, 1>(shares.first, features[0], grad_hidden);
    }
  }
};

// All tensors are contiguous, and those with a row a pixel may be bfloat16. Lights are (B, K, 3) or
// (B, K, 3, P).
#define FASTPS_POOLING_PARAMETERS                                                                           \
  const Tensor &grey, const Tensor &tint, const Tensor &lights, const Tensor &normals, const Tensor &query, \
      const Tensor &first, const Tensor &second, const Tensor &bias
#define FASTPS_POOLING_ARGUMENTS grey, tint, lights, normals, query, first, second, bias

void run(const Tensor& pooled, const Tensor& grad_query, const Tensor& grad_layers, const Tensor& by_light,
         const Tensor& weights, FASTPS_POOLING_PARAMETERS) {
  const int64_t batch = grey.shape[0], count = grey.shape[1], pixels = grey.shape[2];
  const bool is_near = lights.ndim == 4;
  require(tint.numel() == grey.numel() && lights.numel() == batch * count * 3 * (is_near ? pixels : 1) &&
              normals.numel() == batch * 3 * pixels && query.numel() == batch * pixels * kWidth &&
              pooled.numel() == 2 * query.numel() && first.numel() == kFeatures * kWidth &&
              second.numel() == kWidth * kWidth && bias.numel() == kWidth,
          "pool_observations: the tensors' sizes disagree");
  const int64_t chunks = ceil_div(pixels, kChunk);
  require(
      !by_light || (by_light.numel() == batch * chunks * count * kWidth && weights.numel() == batch * pixels),
      "expected a sum a chunk and light, and a weight a pixel");
  std::optional<PairedLayers> paired;
  if (query.dtype == Dtype::kBFloat16 && multiplies_bfloat16())
    paired.emplace(first.data<float>(), second.data<float>());

  const auto run_block = [&]<class T, bool kNear>(int64_t b, int64_t pixel, Shares& shares) {
    Block<kNear> block;
    block.grey = grey.data<float>() + b * count * pixels + pixel;
    block.tint = tint.data<float>() + b * count * pixels + pixel;
    block.lights = Lights<kNear>::of(lights, b, pixel);
    block.light_count = count, block.stride = pixels,
    block.valid = std::min<int64_t>(kPixels, pixels - pixel);
    block.fit(normals.data<float>() + b * 3 * pixels + pixel);

    const int64_t row = b * pixels + pixel;
    Network<kNear> network{block, first.data<float>(), second.data<float>(), bias.data<float>()};
    load_rows(network.query, query.data<T>() + row * kWidth, kWidth, block.valid);
    for (int i = 0; i < kPixels * kWidth; i += 64 / sizeof(T)) {  // the next block's
      __builtin_prefetch(query.data<T>() + (row + kPixels) * kWidth + i);
      for (int half : {0, 1})
        __builtin_prefetch(pooled.data<T>() + (2 * row + (2 + half) * kPixels) * kWidth + i, 1);
    }
    T* const means = pooled.data<T>() + row * 2 * kWidth;
    if (!grad_query) {
      if (by_light) {
        float* const sums = by_light.data<float>() + (b * chunks + pixel / kChunk) * count * kWidth;
        network.forward(load(weights.data<float>() + row, block.valid), sums);
      } else {
        paired ? network.forward(*paired) : network.forward();
      }
      store_rows(means, 2 * kWidth, network.total, block.valid, 2.0f / count);
      return store_rows(means + kWidth, 2 * kWidth, network.peak, block.valid);
    }
    Units grad_mean[kPixels] = {}, grad_peak[kPixels] = {}, sums[kPixels] = {};
    load_rows(grad_mean, means, 2 * kWidth, block.valid);
    load_rows(grad_peak, means + kWidth, 2 * kWidth, block.valid);
    network.backward(grad_mean, grad_peak, sums, shares);
    store_rows(grad_query.data<T>() + row * kWidth, kWidth, sums, block.valid);
  };

  parallel_for(batch * chunks, count * kChunk * kWidth, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      Shares shares;
      if (grad_layers) shares = {};
      const int64_t b = index / chunks, top = index % chunks * kChunk;
      for (int64_t pixel = top; pixel < std::min(top + kChunk, pixels); pixel += kPixels) {
        const auto run = [&]<class T>() {
          is_near ? run_block.template operator()<T, true>(b, pixel, shares)
                  : run_block.template operator()<T, false>(b, pixel, shares);
        };
        query.dtype == Dtype::kBFloat16 ? run.template operator()<BFloat16>()
                                        : run.template operator()<float>();
      }
      if (grad_layers)
        std::memcpy(grad_layers.data<float>() + index * sizeof(shares) / sizeof(float), &shares,
                    sizeof(shares));
    }
  });
}

constexpr Tensor kNone{nullptr, Dtype::kOther, -1, {}, {}};

// Writes `pooled`; or, given the two gradients to write, reads its gradient there.
void pool_observations(const Tensor& pooled, const Tensor& grad_query, const Tensor& grad_layers,
                       FASTPS_POOLING_PARAMETERS) {
  run(pooled, grad_query, grad_layers, kNone, kNone, FASTPS_POOLING_ARGUMENTS);
}

// Writes `pooled`, and adds the codes of each chunk of pixels to by_light (B, chunks, K, kWidth), with
// weights (B, P).
void pool_both_ways(const Tensor& pooled, const Tensor& by_light, const Tensor& weights,
                    FASTPS_POOLING_PARAMETERS) {
  run(pooled, kNone, kNone, by_light, weights, FASTPS_POOLING_ARGUMENTS);
}

}  // namespace

FASTPS_KERNEL(pool_observations);
FASTPS_KERNEL(pool_both_ways);

}  // namespace fastps::FASTPS_ISA
