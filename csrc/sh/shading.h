// out = albedo * sum over k of weight[k] * polynomial[k](normal) * light[k], and its gradients, for one
// vector of pixels. The polynomials are 1, y, z, x, xy, yz, 3z²-1, xz and x²-y².
#pragma once

#include <array>
#include <vector>

#include "pixels.h"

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
  std::array<Real<T>, 9> weights;
  int64_t channels = (global_sh ? global_sh : local_sh).shape[1] / 9;
  int64_t batch = normals.shape[0], height = normals.shape[2], width = normals.shape[3];

  FASTPS_INLINE std::array<Real<T>, 9> weighted_global(int64_t image, int64_t channel) const {
    std::array<Real<T>, 9> light{};
    if (!global_sh) return light;
    const T* source = global_sh.data<const T>() + image * global_sh.stride[0];
    for (int k = 0; k < 9; ++k)
      light[k] = weights[k] * to_real(source[(channel * 9 + k) * global_sh.stride[1]]);
    return light;
  }
};

// Those that are not wanted are None.
struct Gradients {
  const Tensor &normals, &global_sh, &local_sh, &albedo;
};

// Each `light` below is already multiplied by the weights.
template <class T>
struct Normal {
  Vec<T> x, y, z;

  FASTPS_INLINE Vec<T> shade(const Nine<T>& light) const {
    return light[0] + (3 * z * z - 1) * light[6] + z * (light[2] + x * light[7]) +
           x * (light[3] + x * light[8]) + y * (light[1] + x * light[4] + z * light[5] - y * light[8]);
  }

  // The gradient of `shade` in the normal.
  FASTPS_INLINE Normal slope(const Nine<T>& light) const {
    const Vec<T> squares = light[8] + light[8];
    return {light[3] + y * light[4] + z * light[7] + x * squares,
            light[1] + x * light[4] + z * light[5] - y * squares,
            light[2] + x * light[7] + y * light[5] + 6 * z * light[6]};
  }

  // The gradient of g * `shade` in the light.
  FASTPS_INLINE Nine<T> polynomials(Vec<T> g) const {
    const Vec<T> gx = g * x, gy = g * y, gz = g * z;
    return {g, gy, gz, gx, gx * y, gy * z, gz * (3 * z) - g, gx * z, gx * x - gy * y};
  }
};

// One channel of a span in every tensor that has the image's size. Absent ones are null.
template <class T>
struct Run {
  const T *x, *y, *z, *albedo, *grad;
  const T* axis_to_prefetch;  // each channel takes its share of the normals
  T *out, *grad_normals, *grad_albedo;
  int64_t plane;
  bool is_first_channel, is_last_channel, streams;

  FASTPS_INLINE void prefetch(int64_t i) const {
    sh::prefetch(axis_to_prefetch + i);
    if (albedo) sh::prefetch(albedo + i);
    if (grad) sh::prefetch(grad + i);
  }

  FASTPS_INLINE Normal<T> normal(int64_t i, int64_t n) const {
    return {load(x + i, n), load(y + i, n), load(z + i, n)};
  }
  FASTPS_INLINE Vec<T> times_albedo(Vec<T> v, int64_t i, int64_t n) const {
    return albedo ? v * load(albedo + i, n) : v;
  }

  FASTPS_INLINE void put(T* target, Vec<T> v, int64_t n) const {
    if (streams && n == kLanes<T>) return stream(target, v);
    store(target, v, n);
  }

  FASTPS_INLINE void shade(const Nine<T>& light, int64_t i, int64_t n) const {
    put(out + i, times_albedo(normal(i, n).shade(light), i, n), n);
  }

  // `sum` carries the normals' gradient from one channel to the next.
  FASTPS_INLINE void surface_gradients(const Nine<T>& light, Normal<T>& sum, int64_t i, int64_t n) const {
    const Normal<T> at = normal(i, n);
    const Vec<T> upstream = load(grad + i, n), g = times_albedo(upstream, i, n);
    if (grad_albedo) put(grad_albedo + i, upstream * at.shade(light), n);
    if (!grad_normals) return;
    const Normal<T> slope = at.slope(light);
    Vec<T> dx = g * slope.x, dy = g * slope.y, dz = g * slope.z;
    if (!is_first_channel) dx += sum.x, dy += sum.y, dz += sum.z;
    if (is_last_channel) {
      put(grad_normals + i, dx, n);
      put(grad_normals + plane + i, dy, n);
      put(grad_normals + 2 * plane + i, dz, n);
    } else {
      sum.x = dx, sum.y = dy, sum.z = dz;
    }
  }

  // Still to be multiplied by the weights.
  FASTPS_INLINE Nine<T> light_gradient(int64_t i, int64_t n) const {
    return normal(i, n).polynomials(times_albedo(load(grad + i, n), i, n));
  }
};

// One thread's access to the tensors of the image's size, for up to `rows` spans at once.
template <class T>
class Runs {
 public:
  Runs(const Scene<T>& scene, const Tensor& out, int rows) : Runs(scene, kNone, out, kNone, kNone, rows) {}
  Runs(const Scene<T>& scene, const Tensor& grad, const Gradients& wanted, int rows)
      : Runs(scene, grad, kNone, wanted.normals, wanted.albedo, rows) {}
  ~Runs() { finish_streams(); }

  // Channels come in order: those after the first update `run`.
  FASTPS_INLINE void move(Run<T>& run, const Span& span, int64_t channel, int row = 0) const {
    if (channel == 0) {
      run.x = normals_(span, 0, 3 * row), run.y = normals_(span, 1, 3 * row + 1),
      run.z = normals_(span, 2, 3 * row + 2);
      run.grad_normals = grad_normals_ ? grad_normals_ + span.image * 3 * plane_ + span.first : nullptr;
      run.plane = plane_;
      run.streams = streams_;
    }
    const int64_t offset = (span.image * channels_ + channel) * plane_ + span.first;
    run.albedo = albedo_(span, channel, row);
    run.grad = grad_(span, channel, row);
    run.axis_to_prefetch = channel == 0 ? run.x : channel == 1 ? run.y : run.z;
    run.out = out_ ? out_ + offset : nullptr;
    run.grad_albedo = grad_albedo_ ? grad_albedo_ + offset : nullptr;
    run.is_first_channel = channel == 0;
    run.is_last_channel = channel == channels_ - 1;
  }

 private:
  static constexpr Tensor kNone = [] {
    Tensor none{};
    none.ndim = -1;
    return none;
  }();
  // A larger output would not be read back from the caches, so it is written past them.
  static constexpr size_t kStreamBytes = 8 << 20;

  Runs(const Scene<T>& scene, const Tensor& grad, const Tensor& out, const Tensor& grad_normals,
       const Tensor& grad_albedo, int rows)
      : normals_(scene.normals, 3 * rows),
        albedo_(scene.albedo, rows),
        grad_(grad, rows),
        out_(out.data<T>()),
        grad_normals_(grad_normals.data<T>()),
        grad_albedo_(grad_albedo.data<T>()),
        channels_(scene.channels),
        plane_(scene.height * scene.width),
        streams_(std::max(scene.normals.numel(), scene.local_sh.numel()) * sizeof(T) >= kStreamBytes) {}

  Reader<T> normals_, albedo_, grad_;
  T *out_, *grad_normals_, *grad_albedo_;
  int64_t channels_, plane_;
  bool streams_;
};

// The global light's gradient. Each task sums apart, so that the order does not depend on the threads.
template <class T>
class GlobalGradient {
 public:
  GlobalGradient(const Scene<T>& scene, const Tensor& target, int64_t tasks_per_image)
      : scene_(scene), target_(target), tasks_(tasks_per_image), sums_(target.numel() * tasks_) {}

  FASTPS_INLINE void add(int64_t image, int64_t task, int64_t channel, const Nine<T>& totals) {
    if (!target_) return;
    double* sums = &sums_[((image * tasks_ + task) * scene_.channels + channel) * 9];
    for (int k = 0; k < 9; ++k) sums[k] += sum_lanes(totals[k]);
  }

  void write() const {
    const int64_t size = 9 * scene_.channels;
    for (int64_t n = 0; n < target_.numel(); ++n) {
      double total = 0;
      for (int64_t task = 0; task < tasks_; ++task)
        total += sums_[(n / size * tasks_ + task) * size + n % size];
      target_.data<T>()[n] = from_real<T>(scene_.weights[n % 9] * total);
    }
  }

 private:
  const Scene<T>& scene_;
  const Tensor& target_;
  int64_t tasks_;
  std::vector<double> sums_;
};

}  // namespace fastps::FASTPS_ISA::sh
