// One layer of a stereo network, or two, for inference: see stereo/networks/layer.py. Joining the sources,
// the bias, the addend and the rectifier all happen in registers; as separate passes they cost as much as the
// products.
#include "parallel.h"
#include "products.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kRows =
    kWidth == 16 ? 8 : 4;          // pixels in a group; at three vectors each they fill the registers
constexpr int kChunk = 8 * kRows;  // pixels that use a block of weights while it is in the cache
constexpr int kMaxWords = 1024;    // in a source that is padded
constexpr float kPadding[kMaxWords] = {};

struct Source {
  const float* words;
  int64_t count;  // a pixel
};

// What a chunk's pixels are made from.
struct Places {
  int64_t pixel[kChunk];  // in the sources, under the window's first tap
  uint32_t taps[kChunk];  // a bit for each tap that lies inside the sources
};

template <class T>
struct Layer {
  const float *weights, *bias;
  int64_t size, padded_outputs, outputs;
  bool rectify;
  int64_t source_width = 0;
  Source sources[4] = {};
  int source_count = 0;

  Layer(const Tensor& weights, const Tensor& bias, int64_t outputs, bool rectify)
      : weights(weights.data<float>()),
        bias(bias.data<float>()),
        size(weights.shape[0]),
        padded_outputs(weights.shape[3]),
        outputs(outputs),
        rectify(rectify) {}

  // Adds a source, and returns its words a pixel.
  int64_t read(const T* source, int64_t channels) {
    const int64_t count = channels * sizeof(T) / sizeof(float);
    require(size < 3 || count <= kMaxWords, "a layer's source has too many channels");
    sources[source_count++] = {reinterpret_cast<const float*>(source), count};
    return count;
  }

  // Some outputs of the group of pixels that starts at `row` of a chunk.
  template <int vectors>
  void compute(const Places& places, const T* const* addends, T* target, int row, int count,
               int64_t output) const {
    V sums[kRows][vectors];
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const T* added = addends ? addends[row + r] + output : nullptr;
#pragma GCC unroll 3
      for (int v = 0; v < vectors; ++v) {
        sums[r][v] = load(bias + output + v * kWidth);
        if (addends) sums[r][v] += load(added + v * kWidth);
        if (v * kWidth * sizeof(T) % 64) continue;
        // A chunk is visited a block of outputs at a time, which the hardware does not foresee.
        if (addends) __builtin_prefetch(added + kChunk * outputs + v * kWidth, 0, 2);
        __builtin_prefetch(target + (kChunk + row + r) * outputs + output + v * kWidth, 1, 2);
      }
    }

    const float* weight = weights + output;
    uint32_t tap = 1;
    for (int64_t down = 0; down < size; ++down) {
      for (int64_t right = 0; right < size; ++right, tap <<= 1) {
        for (int s = 0; s < source_count; ++s) {
          const auto [words, length] = sources[s];
          const float* inputs[kRows];
#pragma GCC unroll 8
          for (int r = 0; r < kRows; ++r) {
            const int64_t pixel = places.pixel[row + r] + down * source_width + right;
            inputs[r] = places.taps[row + r] & tap ? words + pixel * length : kPadding;
          }
          for (int64_t i = 0; i < length; ++i, weight += padded_outputs) {
#pragma GCC unroll 8
            for (int r = 0; r < kRows; ++r) {
              if (r == 0) __builtin_prefetch(inputs[0] + kChunk * length + kRows * i);  // the next chunk
              const V input = splat_word(inputs[r] + i);
#pragma GCC unroll 3
              for (int v = 0; v < vectors; ++v)
                sums[r][v] = accumulate<T>(sums[r][v], input, load(weight + v * kWidth));
            }
          }
        }
      }
    }

    const V floor = splat<float>(rectify ? 0 : -__builtin_inff());
    const int64_t stride = outputs, rest = outputs - output;
    target += row * stride + output;
    if (count - row >= kRows && rest >= vectors * kWidth) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * vectors; ++i) {
        round_into(target + i / vectors * stride + i % vectors * kWidth,
                   larger(floor, sums[i / vectors][i % vectors]));
      }
      return;
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * vectors; ++i) {
      if (const int r = i / vectors, v = i % vectors; row + r < count)
        store(target + r * stride + v * kWidth, larger(floor, sums[r][v]), rest - v * kWidth);
    }
  }

  // The first `count` pixels of a chunk.
  void run(const Places& places, const T* const* addends, T* target, int count) const {
    const int64_t vectors = ceil_div(outputs, kWidth);
    for (int64_t v = 0, block; v < vectors; v += block) {
      block = vectors - v == 4 ? 2 : std::min<int64_t>(vectors - v, 3);
      const auto kernel = block == 3   ? &Layer::compute<3>
                          : block == 2 ? &Layer::compute<2>
                                       : &Layer::compute<1>;
      for (int row = 0; row < count; row += kRows)
        (this->*kernel)(places, addends, target, row, count, v * kWidth);
    }
  }
};

// How the pixels of a contiguous (B, H, W, C) output lie over its sources and its addend.
template <class T>
struct Geometry {
  const Tensor &out, &source, &addend;
  int64_t size, step;
  int halved;  // whether the addend has half the resolution

  // Places past `count` repeat the first.
  void locate(int64_t first, int count, Places& places, const T** addends) const {
    const int64_t height = out.shape[1], width = out.shape[2], margin = step == 1 ? size / 2 : 0;
    constexpr uint32_t kTop = 0007, kBottom = 0700, kLeft = 0111, kRight = 0444;  // taps of a 3 x 3 window
    int64_t image = first / (height * width), y = first / width % height, x = first % width;
    for (int done = 0, run; done < count; done += run, x = 0) {
      run = std::min<int64_t>(count - done, width - x);
      const int64_t start =
          (image * source.shape[1] + y * step - margin) * source.shape[2] + x * step - margin;
      const uint32_t taps = ~(margin * ((y == 0) * kTop | (y == height - 1) * kBottom));
      for (int i = 0; i < run; ++i) places.pixel[done + i] = start + i * step, places.taps[done + i] = taps;
      if (margin && x == 0) places.taps[done] &= ~kLeft;
      if (margin && x + run == width) places.taps[done + run - 1] &= ~kRight;
      if (addend) {
        const T* row = addend.data<T>() + image * addend.stride[0] + (y >> halved) * addend.stride[1];
        for (int i = 0; i < run; ++i) addends[done + i] = row + ((x + i) >> halved) * addend.stride[2];
      }
      if (++y == height) y = 0, ++image;
    }
    for (int i = count; i < kChunk; ++i)
      places.pixel[i] = places.pixel[0], places.taps[i] = places.taps[0], addends[i] = addends[0];
  }
};

// out and the sources are contiguous (B, H, W, C); weights (size, size, words, outputs rounded up to 16). If
// a hidden layer is given, it reads the sources and is rectified, and the other is pointwise.
void apply_layer(const Tensor& out, const Tensor& first, const Tensor& second, const Tensor& third,
                 const Tensor& fourth, const Tensor& hidden_weights, const Tensor& hidden_bias,
                 const Tensor& weights, const Tensor& bias, const Tensor& addend, bool halved, int64_t step,
                 bool rectify) {
  const auto run = [&]<class T>() {
    const Tensor& front_weights = hidden_weights ? hidden_weights : weights;
    const Layer<T> last(weights, bias, out.shape[3], rectify);
    Layer<T> front =
        hidden_weights ? Layer<T>(hidden_weights, hidden_bias, hidden_weights.shape[3], true) : last;
    front.source_width = first.shape[2];
    int64_t words = 0;
    for (const Tensor* source : {&first, &second, &third, &fourth}) {
      if (!*source) continue;
      require(std::equal(first.shape, first.shape + 3, source->shape), "a layer's sources differ in size");
      words += front.read(source->data<T>(), source->shape[3]);
    }
    require(words == front_weights.shape[2] && front.size <= 3, "a layer's sources do not match its weights");
    require(!addend || (addend.dtype == out.dtype && addend.shape[3] == last.padded_outputs),
            "expected an addend of the output's type, with a multiple of 16 channels");

    const Geometry<T> geometry{out, first, addend, front.size, step, halved};
    const int64_t pixels = out.shape[0] * out.shape[1] * out.shape[2];
    const int64_t cost = kChunk * front.padded_outputs * front.size;
    parallel_for(ceil_div(pixels, kChunk), cost, [&](int64_t begin, int64_t end) {
      const Scratch<T> hidden(hidden_weights ? kChunk * front.outputs : 0);  // it never leaves the cache
      Layer<T> back = last;
      require(
          !hidden_weights || (back.read(hidden.data(), front.outputs) == weights.shape[2] && back.size == 1),
          "the hidden layer does not match the next");
      Places places, in_order;
      const T* located[kChunk] = {};
      const T* const* addends = addend ? located : nullptr;
      for (int64_t pixel = begin * kChunk; pixel < end * kChunk; pixel += kChunk) {
        const int count = std::min<int64_t>(kChunk, pixels - pixel);
        T* const target = out.data<T>() + pixel * last.outputs;
        geometry.locate(pixel, count, places, located);
        if (!hidden_weights) {
          front.run(places, addends, target, count);
          continue;
        }
        for (int i = 0; i < kChunk; ++i) in_order.pixel[i] = i < count ? i : 0, in_order.taps[i] = 1;
        front.run(places, nullptr, hidden.data(), count);
        back.run(in_order, addends, target, count);
      }
    });
  };
  if (out.dtype == Dtype::kFloat32) return run.operator()<float>();
  require(out.dtype == Dtype::kBFloat16 && multiplies_bfloat16(), "expected a type that this CPU multiplies");
  run.operator()<BFloat16>();
}

FASTPS_KERNEL(apply_layer);

}  // namespace
}  // namespace fastps::FASTPS_ISA
