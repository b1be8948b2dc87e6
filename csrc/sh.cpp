// sh_shade: out = albedo * sum over k of weight[k] * polynomial[k](normal) * light[k], and its gradients.
#include <cmath>
#include <numbers>

#include "registry.h"
#include "sh/lights.h"

namespace fastps::FASTPS_ISA::sh {
namespace {

// The unit of parallel work, and of the global light's partial sums.
constexpr int64_t kSpansPerTask = 8;

template <class T>
struct Normal {
  Vec<T> x, y, z;

  FASTPS_INLINE Vec<T> shade(const Nine<T>& l) const {
    return l[0] + (3 * z * z - 1) * l[6] + z * (l[2] + x * l[7]) + x * (l[3] + x * l[8]) +
           y * (l[1] + x * l[4] + z * l[5] - y * l[8]);
  }

  // The gradient of `shade` in the normal.
  FASTPS_INLINE Normal slope(const Nine<T>& l) const {
    const Vec<T> squares = l[8] + l[8];
    return {l[3] + y * l[4] + z * l[7] + x * squares, l[1] + x * l[4] + z * l[5] - y * squares,
            l[2] + y * l[5] + x * l[7] + 6 * z * l[6]};
  }

  // The gradient of g * `shade` in the light.
  FASTPS_INLINE Nine<T> polynomials(Vec<T> g) const {
    const Vec<T> gx = g * x, gy = g * y, gz = g * z;
    return {g, gy, gz, gx, gx * y, gy * z, gz * (3 * z) - g, gx * z, gx * x - gy * y};
  }
};

template <class T>
struct NormalSpan {
  const T *x = nullptr, *y = nullptr, *z = nullptr;

  NormalSpan() = default;
  NormalSpan(const Reader<T>& normals, const Span& span, int slot = 0)
      : x(normals(span, 0, 3 * slot)), y(normals(span, 1, 3 * slot + 1)), z(normals(span, 2, 3 * slot + 2)) {}

  FASTPS_INLINE Normal<T> at(int64_t i, int64_t count) const {
    return {load(x + i, count), load(y + i, count), load(z + i, count)};
  }
};

// Numbers the tasks, and walks through their spans with a light of its own on each thread.
template <class T, class Light>
struct Tasks {
  const Scene<T>& scene;
  int64_t spans = Light::count_spans(scene), per_image = ceil_div(spans, kSpansPerTask);

  // make_visitor() runs once a thread, and returns visit(task, span, light).
  template <class MakeVisitor>
  void run(MakeVisitor&& make_visitor) const {
    if (spans == 0) return;
    const int64_t cost = scene.height * scene.width / per_image * (3 + scene.channels);
    parallel_for(scene.batch * per_image, cost, [&](int64_t begin, int64_t end) {
      Light light(scene);
      auto visit = make_visitor();
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task % per_image * kSpansPerTask;
        for (int64_t index = first; index < std::min(first + kSpansPerTask, spans); ++index)
          visit(task, light.move_to(task / per_image, index), light);
      }
      finish_streams();
    });
  }
};

template <class T, class Light>
void forward(const Scene<T>& scene, const Tensor& output) {
  Tasks<T, Light>{scene}.run([&] {
    return [&, normals = Reader<T>(scene.normals, 3), albedos = Reader<T>(scene.albedo, 1)](
               int64_t, const Span& span, const Light& light) {
      const Writer<T> out(output);
      const NormalSpan<T> normal(normals, span);
      for (int64_t c = 0; c < scene.channels; ++c) {
        const T* albedo = albedos(span, c);
        T* target = out(span, c);
        const auto sample = light.sampler(span, c);
        for_each_vector<T>(span.count, [&](int64_t i, int64_t n) __attribute__((always_inline)) {
          const Vec<T> shading = normal.at(i, n).shade(sample(i, n));
          out.put(target + i, albedo ? shading * load(albedo + i, n) : shading, n);
        });
      }
    };
  });
}

struct Gradients {
  const Tensor &normals, &global_sh, &local_sh, &albedo;
};

// Every gradient but a coarse light's.
template <class T, class Light>
void backward(const Scene<T>& scene, const Tensor& upstream, const Gradients& wanted) {
  const Tasks<T, Light> tasks{scene};
  const int64_t coefficients = 9 * scene.channels;
  std::vector<double> sums(wanted.global_sh ? scene.batch * tasks.per_image * coefficients : 0);

  tasks.run([&] {
    return [&, normals = Reader<T>(scene.normals, 3), albedos = Reader<T>(scene.albedo, 1),
            grads = Reader<T>(upstream, 1)](int64_t task, const Span& span, const Light& light) {
      const Writer<T> to_normals(wanted.normals), to_local(wanted.local_sh), to_albedo(wanted.albedo);
      const NormalSpan<T> normal(normals, span);
      const auto weights = scene.weights;
      const bool for_global = bool(wanted.global_sh);
      T* grad_normals = to_normals(span, 0);
      Normal<T> slopes[kSpanPixels / kLanes<T>];  // summed over the channels so far
      for (int64_t c = 0; c < scene.channels; ++c) {
        const T *grad = grads(span, c), *albedo = albedos(span, c);
        T* grad_albedo = to_albedo(span, c);
        T* grad_local = std::is_same_v<Light, PixelLight<T>> ? to_local(span, 9 * c) : nullptr;
        const bool is_last = c == scene.channels - 1;
        const auto sample = light.sampler(span, c);
        Nine<T> totals{};
        for_each_vector<T>(span.count, [&](int64_t i, int64_t n) __attribute__((always_inline)) {
          const Normal<T> at = normal.at(i, n);
          const Vec<T> outer = load(grad + i, n), g = albedo ? outer * load(albedo + i, n) : outer;
          if (grad_normals || grad_albedo) {
            const Nine<T> l = sample(i, n);
            if (grad_albedo) to_albedo.put(grad_albedo + i, outer * at.shade(l), n);
            if (grad_normals) {
              Normal<T>& sum = slopes[i / kLanes<T>];
              const Normal<T> before = c ? sum : Normal<T>{}, slope = at.slope(l);
              sum = {before.x + g * slope.x, before.y + g * slope.y, before.z + g * slope.z};
              if (is_last) {
                to_normals.put(grad_normals + i, sum.x, n);
                to_normals.put(grad_normals + to_normals.plane() + i, sum.y, n);
                to_normals.put(grad_normals + 2 * to_normals.plane() + i, sum.z, n);
              }
            }
          }
          if (grad_local || for_global) {
            const Nine<T> terms = at.polynomials(g);
            for (int k = 0; k < 9; ++k) totals[k] += terms[k];
            if (grad_local)
              for (int k = 0; k < 9; ++k)
                to_local.put(grad_local + k * to_local.plane() + i, weights[k] * terms[k], n);
          }
        });
        if (for_global)
          for (int k = 0; k < 9; ++k) sums[task * coefficients + 9 * c + k] += sum_lanes(totals[k]);
      }
    };
  });

  for (int64_t n = 0; n < wanted.global_sh.numel(); ++n) {
    const int64_t image = n / coefficients, coefficient = n % coefficients;
    double total = 0;
    for (int64_t task = image * tasks.per_image; task < (image + 1) * tasks.per_image; ++task)
      total += sums[task * coefficients + coefficient];
    wanted.global_sh.data<T>()[n] = from_real<T>(scene.weights[coefficient % 9] * total);
  }
}

// Each row of cells gathers from the pixel rows that it reaches: first down the columns, in registers, and
// then along the row. No two threads add to one cell, and no sum's order depends on their number.
template <class T>
void coarse_light_backward(const Scene<T>& scene, const Tensor& upstream, const Tensor& grad_local) {
  using R = Real<T>;
  constexpr int kRows = 8;
  constexpr int64_t kPitch = kSpanPixels + kLanes<T>;
  const Axis rows = scene.rows(), columns = scene.columns();
  const int64_t plane = rows.cells * columns.cells;
  Scratch<R> unrounded(sizeof(T) < sizeof(R) ? grad_local.numel() : 0);
  R* const sums = sizeof(T) < sizeof(R) ? unrounded.data() : static_cast<R*>(grad_local.address);

  struct Item {
    int64_t image, row, channel, offset;
  };
  const auto item_at = [&](int64_t n) -> Item {
    const int64_t channel = n % scene.channels, row = n / scene.channels % rows.cells;
    const int64_t image = n / scene.channels / rows.cells;
    return {image, row, channel, (image * scene.channels + channel) * 9 * plane + row * columns.cells};
  };

  const int64_t cost = 10 * scene.height * scene.width / rows.cells + 9 * columns.cells;
  parallel_for(scene.batch * rows.cells * scene.channels, cost, [&](int64_t begin, int64_t end) {
    const Reader<T> normals(scene.normals, 3 * kRows), albedos(scene.albedo, kRows), grads(upstream, kRows);
    Scratch<R> column_sums(9 * kPitch);
    for (int64_t x = 0; x < scene.width; x += kSpanPixels) {
      const int64_t count = std::min(kSpanPixels, scene.width - x);
      const StripAdjoint<T> strip(columns, x, count);
      for (int64_t n = begin; n < end; ++n) {
        const Item item = item_at(n);
        R* const cells = sums + item.offset;
        if (x == 0)
          for (int k = 0; k < 9; ++k) std::fill_n(cells + k * plane, columns.cells, R{0});

        const int64_t top = rows.interval_start(item.row), bottom = rows.interval_start(item.row + 2);
        for (int64_t y = top; y < bottom; y += kRows) {
          struct {
            NormalSpan<T> normal;
            const T *grad, *albedo;
            R weight;
          } sources[kRows];
          const int used = std::min<int64_t>(kRows, bottom - y);
          for (int r = 0; r < used; ++r) {
            const Span span{item.image, (y + r) * scene.width + x, count};
            sources[r] = {{normals, span, r},
                          grads(span, item.channel, r),
                          albedos(span, item.channel, r),
                          R(rows.taps(y + r).weight(item.row))};
          }
          for_each_vector<T>(count, [&](int64_t i, int64_t lanes) __attribute__((always_inline)) {
            Nine<T> totals{};
            if (y > top)
              for (int k = 0; k < 9; ++k) totals[k] = load(&column_sums[k * kPitch + i]);
            for (int r = 0; r < used; ++r) {
              const auto& source = sources[r];
              Vec<T> g = source.weight * load(source.grad + i, lanes);
              if (source.albedo) g *= load(source.albedo + i, lanes);
              const Nine<T> terms = source.normal.at(i, lanes).polynomials(g);
              for (int k = 0; k < 9; ++k) totals[k] += terms[k];
            }
            for (int k = 0; k < 9; ++k) store(&column_sums[k * kPitch + i], totals[k]);
          });
        }
        if (top < bottom) strip.add(cells, plane, column_sums.data(), kPitch, scene.weights.data());

        if (sizeof(T) < sizeof(R) && x + count == scene.width)
          for (int k = 0; k < 9; ++k)
            for_each_vector<T>(columns.cells, [&](int64_t i, int64_t lanes) {
              store(grad_local.data<T>() + item.offset + k * plane + i, load(cells + k * plane + i, lanes),
                    lanes);
            });
      }
    }
  });
}

// Calls body.operator()<T, Light>(scene).
template <class Body>
void with_scene(const Tensor& normals, const Tensor& global_sh, const Tensor& local_sh, const Tensor& albedo,
                std::array<double, 3> bands, Body&& body) {
  dispatch(normals, [&]<class T>() {
    Scene<T> scene{normals, global_sh, local_sh, albedo, {}, (global_sh ? global_sh : local_sh).shape[1] / 9};
    constexpr double kSquaredNorms[] = {1, 3, 3, 3, 15, 15, 1.25, 15, 3.75};  // times 4 pi
    for (int k = 0; k < 9; ++k)
      scene.weights[k] = bands[(k > 0) + (k > 3)] * std::sqrt(kSquaredNorms[k] / (4 * std::numbers::pi));
    if (!local_sh) return body.template operator()<T, GlobalLight<T>>(scene);
    if (!scene.is_coarse()) return body.template operator()<T, PixelLight<T>>(scene);
    body.template operator()<T, CoarseLight<T>>(scene);
  });
}

void sh_shade(const Tensor& out, const Tensor& normals, const Tensor& global_sh, const Tensor& local_sh,
              const Tensor& albedo, double band0, double band1, double band2) {
  with_scene(normals, global_sh, local_sh, albedo, {band0, band1, band2},
             [&]<class T, class Light>(const Scene<T>& scene) { forward<T, Light>(scene, out); });
}

// The outputs that are present say which gradients are wanted, so the op's four flags go unused.
void sh_shade_backward(const Tensor& grad_normals, const Tensor& grad_global, const Tensor& grad_local,
                       const Tensor& grad_albedo, const Tensor& grad, const Tensor& normals,
                       const Tensor& global_sh, const Tensor& local_sh, const Tensor& albedo, double band0,
                       double band1, double band2, bool, bool, bool, bool) {
  with_scene(normals, global_sh, local_sh, albedo, {band0, band1, band2},
             [&]<class T, class Light>(const Scene<T>& scene) {
               if (grad.numel() == 0) {
                 for (const Tensor* gradient : {&grad_normals, &grad_global, &grad_local})
                   std::fill_n(gradient->data<T>(), gradient->numel(), T{});
                 return;
               }
               const bool gathers = grad_local && scene.is_coarse();
               if (gathers) coarse_light_backward(scene, grad, grad_local);
               if (!gathers || grad_normals || grad_global || grad_albedo)
                 backward<T, Light>(scene, grad, {grad_normals, grad_global, grad_local, grad_albedo});
             });
}

}  // namespace

FASTPS_KERNEL(sh_shade);
FASTPS_KERNEL(sh_shade_backward);

}  // namespace fastps::FASTPS_ISA::sh
