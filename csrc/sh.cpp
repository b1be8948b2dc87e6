// sh_shade and its gradients. The shapes have been checked, and the outputs are contiguous.
#include <cmath>
#include <numbers>

#include "registry.h"
#include "sh/coarse.h"
#include "sh/flat.h"

namespace fastps::FASTPS_ISA::sh {
namespace {

// Calls body(kernel) with the kernel that suits the dtype and the light.
template <class Body>
void with_kernel(const Tensor& normals, const Tensor& global_sh, const Tensor& local_sh, const Tensor& albedo,
                 std::array<double, 3> bands, Body&& body) {
  dispatch(normals, [&]<class T>() {
    constexpr double kSquaredNorms[] = {1, 3, 3, 3, 15, 15, 1.25, 15, 3.75};  // times 4 pi
    Scene<T> scene{normals, global_sh, local_sh, albedo, {}};
    for (int k = 0; k < 9; ++k)
      scene.weights[k] = bands[(k > 0) + (k > 3)] * std::sqrt(kSquaredNorms[k] / (4 * std::numbers::pi));
    if (!local_sh) return body(Flat<T, false>(scene));
    if (local_sh.shape[2] == scene.height && local_sh.shape[3] == scene.width)
      return body(Flat<T, true>(scene));
    body(Coarse<T>(scene));
  });
}

void sh_shade(const Tensor& out, const Tensor& normals, const Tensor& global_sh, const Tensor& local_sh,
              const Tensor& albedo, double band0, double band1, double band2) {
  with_kernel(normals, global_sh, local_sh, albedo, {band0, band1, band2},
              [&](const auto& kernel) { kernel.forward(out); });
}

// The outputs that are present say which gradients are wanted, so the op's four flags go unused.
void sh_shade_backward(const Tensor& grad_normals, const Tensor& grad_global, const Tensor& grad_local,
                       const Tensor& grad_albedo, const Tensor& grad, const Tensor& normals,
                       const Tensor& global_sh, const Tensor& local_sh, const Tensor& albedo, double band0,
                       double band1, double band2, bool, bool, bool, bool) {
  if (grad.numel() == 0) {
    for (const Tensor* gradient : {&grad_normals, &grad_global, &grad_local})
      if (*gradient)
        dispatch(*gradient, [&]<class T>() { std::fill_n(gradient->data<T>(), gradient->numel(), T{}); });
    return;
  }
  with_kernel(normals, global_sh, local_sh, albedo, {band0, band1, band2}, [&](const auto& kernel) {
    kernel.backward(grad, {grad_normals, grad_global, grad_local, grad_albedo});
  });
}

}  // namespace

FASTPS_KERNEL(sh_shade);
FASTPS_KERNEL(sh_shade_backward);

}  // namespace fastps::FASTPS_ISA::sh
