// One layer of a stereo network, for inference: see stereo/networks/layer.py. Joining the sources, the bias,
// the addend and the rectifier all happen in registers; as separate passes they cost as much as the products.
//
// The unit of input is a 32-bit word, which holds one float32 channel or two bfloat16 ones.
#include "parallel.h"
#include "registry.h"
#include "vector_math.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kRows =
    kWidth == 16 ? 8 : 4;        // pixels in a group; with three vectors each, they fill the registers
constexpr int kGroups = 8;       // groups that use a block of weights while it is in the cache
constexpr int kMaxWords = 1024;  // in a layer that pads its sources
constexpr float kPadding[kMaxWords] = {};

template <class T>
FASTPS_INLINE V accumulate(V sum, V inputs, V weights) {
  if constexpr (std::is_same_v<T, float>) {
    sum += inputs * weights;
  } else {
#ifdef __AVX512F__
    // As an intrinsic, this would need an instruction-set variant of its own.
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(inputs), "v"(weights));
#endif
  }
  return sum;
}

template <class T>
FASTPS_INLINE void round_into(T* target, V v) {
#ifdef __AVX512F__
  if constexpr (std::is_same_v<T, BFloat16>) {
    __m256i rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(v));
    return _mm256_storeu_si256(reinterpret_cast<__m256i*>(target), rounded);
  }
#endif
  store(target, v);
}

bool multiplies_bfloat16() {
#ifdef __AVX512F__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

FASTPS_INLINE V splat_word(const float* word) {
  int32_t bits;
  std::memcpy(&bits, word, sizeof(bits));
  return (V)(Ints<float>{} + bits);
}

struct Source {
  const float* words;
  int64_t count;  // a pixel
};

struct Place {
  int64_t image, y, x;  // in the output
  const void* addend;
};

template <class T>
struct Layer {
  Source sources[3];
  int source_count = 0;
  int64_t size, step, source_height, source_width, padded_outputs;
  const float *weights, *bias;
  const Tensor &addend, &out;
  int halved;  // whether the addend has half the resolution
  bool rectify;

  template <int vectors>
  void compute(const Place* places, int64_t first, int64_t valid, int64_t output) const {
    V sums[kRows][vectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const T* added = static_cast<const T*>(places[r].addend);
#pragma GCC unroll 3
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = load(bias + output + v * kWidth);
        if (added) sums[r][v] += load(added + output + v * kWidth);
      }
    }

    const float* weight = weights + output;
    const int64_t margin = step == 1 ? size / 2 : 0;
    for (int64_t down = -margin; down < size - margin; ++down) {
      for (int64_t right = -margin; right < size - margin; ++right) {
        for (int s = 0; s < source_count; ++s) {
          const float* inputs[kRows];
          for (int r = 0; r < kRows; ++r) {
            const int64_t y = places[r].y * step + down, x = places[r].x * step + right;
            const bool inside = uint64_t(y) < uint64_t(source_height) && uint64_t(x) < uint64_t(source_width);
            const int64_t pixel = (places[r].image * source_height + y) * source_width + x;
            inputs[r] = inside ? sources[s].words + pixel * sources[s].count : kPadding;
          }
          for (int64_t i = 0, count = sources[s].count; i < count; ++i, weight += padded_outputs) {
#pragma GCC unroll 8
            for (int r = 0; r < kRows; ++r) {
              if (r == 0) __builtin_prefetch(inputs[0] + kRows * (kGroups * count + i));  // the next chunk
              const V input = splat_word(inputs[r] + i);
#pragma GCC unroll 3
              for (int v = 0; v < vectors; ++v)
                sums[r][v] = accumulate<T>(sums[r][v], input, load(weight + v * kWidth));
            }
          }
        }
      }
    }

    const int64_t outputs = out.shape[3];
    const V floor = splat<float>(rectify ? 0 : -__builtin_inff());
    T* target = static_cast<T*>(out.address) + first * outputs + output;
    const bool is_whole = valid >= kRows && output + vectors * kWidth <= outputs;
    T spare[kRows][vectors * kWidth];  // for a group that is short of pixels or of outputs
    T* const rows = is_whole ? target : spare[0];
    const int64_t stride = is_whole ? outputs : vectors * kWidth;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * vectors; ++i)
      round_into(rows + i / vectors * stride + i % vectors * kWidth,
                 larger(floor, sums[i / vectors][i % vectors]));
    for (int r = 0; !is_whole && r < std::min<int64_t>(valid, kRows); ++r)
      for (int i = 0; i < std::min<int64_t>(vectors * kWidth, outputs - output); ++i)
        target[r * outputs + i] = spare[r][i];
  }

  void run() const {
    constexpr int kChunk = kRows * kGroups;
    const int64_t height = out.shape[1], width = out.shape[2], pixels = out.shape[0] * height * width;
    const int64_t vectors = ceil_div(out.shape[3], kWidth);
    parallel_for(ceil_div(pixels, kChunk), kChunk * padded_outputs * size, [&](int64_t begin, int64_t end) {
      for (int64_t first = begin * kChunk; first < end * kChunk; first += kChunk) {
        const int64_t count = std::min<int64_t>(kChunk, pixels - first);
        Place places[kChunk] = {},
              next{first / (height * width), first / width % height, first % width, nullptr};
        for (int i = 0; i < count; ++i) {
          if (addend) {
            next.addend = static_cast<const T*>(addend.address) + next.image * addend.stride[0] +
                          (next.y >> halved) * addend.stride[1] + (next.x >> halved) * addend.stride[2];
          }
          places[i] = next;
          if (++next.x == width) next.x = 0, ++next.y;
          if (next.y == height) next.y = 0, ++next.image;
        }
        for (int64_t v = 0, block; v < vectors; v += block) {
          block = vectors - v == 4 ? 2 : std::min<int64_t>(vectors - v, 3);
          const auto kernel = block == 3   ? &Layer::compute<3>
                              : block == 2 ? &Layer::compute<2>
                                           : &Layer::compute<1>;
          for (int i = 0; i < count; i += kRows)
            (this->*kernel)(places + i, first + i, count - i, v * kWidth);
        }
      }
    });
  }
};

// out and the sources are contiguous (B, H, W, C); weights (size, size, words, outputs rounded up to 16).
void apply_layer(const Tensor& out, const Tensor& first, const Tensor& second, const Tensor& third,
                 const Tensor& weights, const Tensor& bias, const Tensor& addend, bool halved, int64_t step,
                 bool rectify) {
  const auto run = [&]<class T>() {
    Layer<T> layer{{},
                   0,
                   weights.shape[0],
                   step,
                   first.shape[1],
                   first.shape[2],
                   weights.shape[3],
                   weights.data<float>(),
                   bias.data<float>(),
                   addend,
                   out,
                   halved,
                   rectify};
    int64_t words = 0;
    for (const Tensor* source : {&first, &second, &third}) {
      if (!*source) continue;
      const int64_t count = source->shape[3] * sizeof(T) / sizeof(float);
      require(
          std::equal(first.shape, first.shape + 3, source->shape) && (layer.size == 1 || count <= kMaxWords),
          "a layer's sources differ in size, or have too many channels");
      layer.sources[layer.source_count++] = {reinterpret_cast<const float*>(source->data<T>()), count};
      words += count;
    }
    require(words == weights.shape[2], "a layer's sources do not match its weights");
    require(!addend || (addend.dtype == out.dtype && addend.shape[3] == layer.padded_outputs),
            "expected an addend of the output's type, with a multiple of 16 channels");
    layer.run();
  };
  if (out.dtype == Dtype::kFloat32) return run.operator()<float>();
  require(out.dtype == Dtype::kBFloat16 && multiplies_bfloat16(), "expected a type that this CPU multiplies");
  run.operator()<BFloat16>();
}

FASTPS_KERNEL(apply_layer);

}  // namespace
}  // namespace fastps::FASTPS_ISA
