// The three kinds of light. Each cuts an image into spans, and for one channel of a span returns a function
// from a vector of pixels to their nine coefficients, multiplied by the scene's weights.
#pragma once

#include <array>
#include <optional>

#include "resample.h"

namespace fastps::FASTPS_ISA::sh {

template <class T>
struct Nine {
  Vec<T> values[9];

  Vec<T>& operator[](int k) { return values[k]; }
  const Vec<T>& operator[](int k) const { return values[k]; }
};

// The checked arguments of a call.
template <class T>
struct Scene {
  const Tensor &normals, &global_sh, &local_sh, &albedo;
  std::array<Real<T>, 9> weights;  // of the polynomials 1, y, z, x, xy, yz, 3z²-1, xz, x²-y²
  int64_t channels;
  int64_t batch = normals.shape[0], height = normals.shape[2], width = normals.shape[3];

  bool is_coarse() const { return local_sh && (local_sh.shape[2] != height || local_sh.shape[3] != width); }
  Axis rows() const { return {height, local_sh.shape[2]}; }
  Axis columns() const { return {width, local_sh.shape[3]}; }

  Real<T> weighted_global(int64_t image, int64_t channel, int k) const {
    if (!global_sh) return 0;
    const int64_t index = image * global_sh.stride[0] + (channel * 9 + k) * global_sh.stride[1];
    return weights[k] * to_real(global_sh.data<const T>()[index]);
  }
};

template <class T>
class GlobalLight {
 public:
  explicit GlobalLight(const Scene<T>& scene) : scene_(scene) {}

  static int64_t count_spans(const Scene<T>& scene) {
    return ceil_div(scene.height * scene.width, kSpanPixels);
  }

  Span move_to(int64_t image, int64_t index) const {
    const int64_t first = index * kSpanPixels;
    return {image, first, std::min(kSpanPixels, scene_.height * scene_.width - first)};
  }

  FASTPS_INLINE auto sampler(const Span& span, int64_t channel) const {
    Nine<T> light;
    for (int k = 0; k < 9; ++k) light[k] = splat<T>(scene_.weighted_global(span.image, channel, k));
    return [light](int64_t, int64_t) __attribute__((always_inline)) { return light; };
  }

 protected:
  const Scene<T>& scene_;
};

template <class T>
class PixelLight : public GlobalLight<T> {
 public:
  explicit PixelLight(const Scene<T>& scene) : GlobalLight<T>(scene), local_(scene.local_sh, 9) {}

  FASTPS_INLINE auto sampler(const Span& span, int64_t channel) const {
    std::array<const T*, 9> local;
    for (int k = 0; k < 9; ++k) local[k] = local_(span, channel * 9 + k, k);
    const auto global = GlobalLight<T>::sampler(span, channel);
    return [=, weights = this->scene_.weights](int64_t i, int64_t count) __attribute__((always_inline)) {
      Nine<T> light = global(i, count);
      for (int k = 0; k < 9; ++k) light[k] += weights[k] * load(local[k] + i, count);
      return light;
    };
  }

 private:
  Reader<T> local_;
};

// Spans go down one strip of columns after another. Only the two rows of cells around the current span are
// kept at the pixels' resolution, and a row serves every span until the next one takes over.
template <class T>
class CoarseLight {
  using R = Real<T>;

 public:
  explicit CoarseLight(const Scene<T>& scene)
      : scene_(scene),
        pitch_(round_up(std::min(scene.width, kSpanPixels), kLanes<T>) + kLanes<T>),
        rows_(2 * 9 * scene.channels * pitch_) {}

  static int64_t count_spans(const Scene<T>& scene) {
    return scene.height * ceil_div(scene.width, kSpanPixels);
  }

  Span move_to(int64_t image, int64_t index) {
    const int64_t y = index % scene_.height, x = index / scene_.height * kSpanPixels;
    const int64_t count = std::min(kSpanPixels, scene_.width - x);
    if (x != x_) strip_.emplace(scene_.columns(), x, count);
    if (x != x_ || image != image_) held_ = {-1, -1};
    x_ = x;
    image_ = image;
    const Axis::Taps taps = scene_.rows().taps(y);
    above_ = hold(taps.lower);
    below_ = hold(taps.upper);
    weight_ = taps.upper_weight;
    return {image, y * scene_.width + x, count};
  }

  FASTPS_INLINE auto sampler(const Span&, int64_t channel) const {
    const R *above = above_ + channel * 9 * pitch_, *below = below_ + channel * 9 * pitch_;
    return [=, pitch = pitch_, weight = weight_](int64_t i, int64_t count) __attribute__((always_inline)) {
      Nine<T> light;
      for (int k = 0; k < 9; ++k) {
        const Vec<T> top = load(above + k * pitch + i, count);
        light[k] = top + weight * (load(below + k * pitch + i, count) - top);
      }
      return light;
    };
  }

 private:
  const R* hold(int64_t row) {
    R* pixels = rows_.data() + row % 2 * 9 * scene_.channels * pitch_;
    if (held_[row % 2] == row) return pixels;
    held_[row % 2] = row;
    const Tensor& local = scene_.local_sh;
    const T* cells = local.data<const T>() + image_ * local.stride[0] + row * local.stride[2];
    for (int64_t n = 0; n < 9 * scene_.channels; ++n)
      strip_->sample(pixels + n * pitch_, cells + n * local.stride[1], local.stride[3], scene_.weights[n % 9],
                     scene_.weighted_global(image_, n / 9, n % 9));
    return pixels;
  }

  const Scene<T>& scene_;
  const int64_t pitch_;
  Scratch<R> rows_;
  std::optional<Strip<T>> strip_;
  std::array<int64_t, 2> held_{};
  int64_t image_ = -1, x_ = -1;
  const R *above_ = nullptr, *below_ = nullptr;
  R weight_ = 0;
};

}  // namespace fastps::FASTPS_ISA::sh
