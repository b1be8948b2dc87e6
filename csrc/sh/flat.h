// Global and per-pixel light. Rows do not matter, so an image is one long run of pixels.
#pragma once

#include "shading.h"

namespace fastps::FASTPS_ISA::sh {

template <class T, bool kPerPixel>
class Flat {
 public:
  explicit Flat(const Scene<T>& scene) : scene_(scene) {}

  void forward(const Tensor& out) const {
    in_parallel([&](int64_t begin, int64_t end) {
      const Runs<T> runs(scene_, out, 1);
      for_each_run(runs, begin, end, [&](const Span& span, int64_t, const Run<T> run, const Light light) {
        for_each_vector<T>(span.count, [&](int64_t i, int64_t n) FASTPS_INLINE_LAMBDA {
          run.prefetch(i + kSpanPixels);
          run.shade(light.at(i, n), i, n);
        });
      });
    });
  }

  void backward(const Tensor& grad, const Gradients& wanted) const {
    GlobalGradient<T> grad_global(scene_, wanted.global_sh, tasks_);
    in_parallel([&](int64_t begin, int64_t end) {
      const Runs<T> runs(scene_, grad, wanted, 1);
      Normal<T> slopes[kSpanPixels / kLanes<T>];
      for_each_run(runs, begin, end,
                   [&](const Span& span, int64_t channel, const Run<T> run, const Light light) {
                     const bool for_surface = wanted.normals || wanted.albedo,
                                for_light = wanted.global_sh || wanted.local_sh;
                     T* grad_local = kPerPixel ? wanted.local_sh.data<T>() : nullptr;
                     if (grad_local)
                       grad_local += (span.image * scene_.channels + channel) * 9 * plane_ + span.first;
                     Nine<T> totals{};
                     for_each_vector<T>(span.count, [&](int64_t i, int64_t n) FASTPS_INLINE_LAMBDA {
                       run.prefetch(i + kSpanPixels);
                       if (for_surface)
                         run.surface_gradients(light.at(i, n), slopes[size_t(i) / kLanes<T>], i, n);
                       if (!for_light) return;
                       const Nine<T> terms = run.light_gradient(i, n);
                       for (int k = 0; k < 9; ++k) totals[k] += terms[k];
                       if (grad_local)
                         for (int k = 0; k < 9; ++k)
                           run.put(grad_local + k * run.plane + i, light.weights[k] * terms[k], n);
                     });
                     grad_global.add(span.image, span.first / kTaskPixels, channel, totals);
                   });
    });
    grad_global.write();
  }

 private:
  static constexpr int64_t kTaskPixels = 4 * kSpanPixels;

  struct Light {
    std::array<Real<T>, 9> weights, global;
    std::array<const T*, 9> local;

    FASTPS_INLINE Nine<T> at(int64_t i, int64_t n) const {
      Nine<T> light;
      for (int k = 0; k < 9; ++k) {
        light[k] = splat<T>(global[k]);
        if constexpr (kPerPixel) {
          prefetch(local[k] + i + 8 * kLanes<T>);
          light[k] += weights[k] * load(local[k] + i, n);
        }
      }
      return light;
    }
  };

  template <class Body>
  void in_parallel(Body&& body) const {
    parallel_for(scene_.batch * tasks_, plane_ / tasks_ * (3 + scene_.channels), body);
  }

  template <class Body>
  FASTPS_INLINE void for_each_run(const Runs<T>& runs, int64_t begin, int64_t end, Body&& body) const {
    const Reader<T> local(scene_.local_sh, 9);
    Run<T> run{};
    for (int64_t task = begin; task < end; ++task) {
      const int64_t start = task % tasks_ * kTaskPixels, stop = std::min(start + kTaskPixels, plane_);
      for (int64_t first = start; first < stop; first += kSpanPixels) {
        const Span span{task / tasks_, first, std::min(kSpanPixels, stop - first)};
        for (int64_t channel = 0; channel < scene_.channels; ++channel) {
          runs.move(run, span, channel);
          Light light{scene_.weights, scene_.weighted_global(span.image, channel), {}};
          if constexpr (kPerPixel)
            for (int k = 0; k < 9; ++k) light.local[k] = local(span, 9 * channel + k, k);
          body(span, channel, run, light);
        }
      }
    }
  }

  const Scene<T>& scene_;
  const int64_t plane_ = scene_.height * scene_.width, tasks_ = ceil_div(plane_, kTaskPixels);
};

}  // namespace fastps::FASTPS_ISA::sh
