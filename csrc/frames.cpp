// Kernels that read a capture's frames as they are stored: see stereo/frames.py and stereo/lambertian.py.
#include <optional>

#include "frames/reader.h"
#include "parallel.h"
#include "registry.h"
#include "vector_math.h"

namespace fastps::FASTPS_ISA {
namespace {

// out (K, C, H, W)
void linear_frames(const Tensor& stored, const Tensor& scale, const Tensor& table, const Tensor& out) {
  const FrameReader frames(stored, scale, table);
  const int64_t pixels = frames.height() * frames.width(), values = frames.channels() * pixels;
  float* target = out.data<float>();
  parallel_for(frames.count(), values, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) frames.read(k, 0, pixels, target + k * values, pixels);
  });
}

// A block's planes lie a little more than its length apart, so that they fall into different cache sets.
constexpr int kBlock = 128;
constexpr int kPlane = kBlock + 16;

constexpr int kGroup = kWidth == 16 ? 4 : 2;  // vectors in flight, to hide the latency of sums and roots
constexpr uint8_t kOutside[kBlock] = {};

// Writes the first `count` pixels of C channels, zero where `inside` is.
template <int C>
FASTPS_INLINE void write_pixels(float* target, Floats (&v)[C], Floats inside, int64_t count) {
  for (int c = 0; c < C; ++c) v[c] = inside != 0 ? v[c] : 0;
  if constexpr (C == 3) interleave(v);
  for (int c = 0; c < C; ++c) {
    if (count >= kWidth) {
      stream(target + c * kWidth, v[c]);
    } else {
      store(target + c * kWidth, v[c], std::max<int64_t>(count * C - c * kWidth, 0));
    }
  }
}

// A vector with no direction faces the camera.
FASTPS_INLINE void normalize(Floats (&n)[3]) {
  // Cancelling the largest exponent keeps the squares in range at any exposure, and needs no division.
  Ints<float> exponent{};
  for (int i = 0; i < 3; ++i) exponent = larger(exponent, (Ints<float>)n[i] & 0x7f800000);
  for (int i = 0; i < 3; ++i) n[i] *= (Floats)(0x7f000000 - exponent);
  const Floats length = root(finite_or_zero(n[0] * n[0] + n[1] * n[1] + n[2] * n[2]));
  const Floats inverse = 1 / length;
  for (int i = 0; i < 3; ++i) n[i] = length > 0 ? n[i] * inverse : splat<float>(i == 2);
}

template <int C>
struct LambertianFit {
  const FrameReader& frames;
  const FrameReader* given;  // normals to use instead of solving for them
  const float *lights, *inverse, *luma;
  float min_shading;
  const uint8_t* mask;
  float *normals, *albedo;

  // Each frame is read from memory once, into `planes`, where both sums over the lights find it.
  void fit_block(int64_t first, int64_t length, float* planes) const {
    alignas(64) uint8_t inside[kBlock] = {};
    std::memcpy(inside, mask + first, length);
    if (std::memcmp(inside, kOutside, kBlock) == 0) {
      std::fill_n(normals + first * 3, length * 3, 0.f);
      std::fill_n(albedo + first * C, length * C, 0.f);
      return;
    }
    for (int64_t k = 0; k < frames.count(); ++k)
      frames.read(k, first, length, planes + k * C * kPlane, kPlane);
    alignas(64) float directions[3 * kPlane];
    if (given) {
      std::fill_n(directions, 3 * kPlane, 0.f);
      given->read(0, first, length, directions, kPlane);
    } else {
      for (int64_t x = 0; x < length; x += kGroup * kWidth) solve(planes + x, directions + x);
    }
    for (int64_t x = 0; x < length; x += kGroup * kWidth)
      finish(planes + x, directions + x, inside + x, first + x, length - x);
  }

  FASTPS_INLINE void solve(const float* planes, float* directions) const {
    Floats n[kGroup][3] = {};
    for (int64_t k = 0, count = frames.count(); k < count; ++k, planes += C * kPlane) {
      for (int g = 0; g < kGroup; ++g) {
        Floats grey = load(planes + g * kWidth);
        if constexpr (C == 3) grey *= luma[0];
        for (int c = 1; c < C; ++c) grey += luma[c] * load(planes + c * kPlane + g * kWidth);
        for (int i = 0; i < 3; ++i) n[g][i] += inverse[3 * k + i] * grey;
      }
    }
    for (int g = 0; g < kGroup; ++g)
      for (int i = 0; i < 3; ++i) store(directions + i * kPlane + g * kWidth, n[g][i]);
  }

  FASTPS_INLINE void finish(const float* planes, const float* directions, const uint8_t* inside,
                            int64_t first, int64_t length) const {
    Floats n[kGroup][3], colour[kGroup][C] = {}, weight[kGroup] = {};
    for (int g = 0; g < kGroup; ++g) {
      for (int i = 0; i < 3; ++i) n[g][i] = load(directions + i * kPlane + g * kWidth);
      normalize(n[g]);
    }
    for (const float *l = lights, *end = l + 3 * frames.count(); l < end; l += 3, planes += C * kPlane) {
      for (int g = 0; g < kGroup; ++g) {
        const Floats shading = larger(l[0] * n[g][0] + l[1] * n[g][1] + l[2] * n[g][2], Floats{});
        weight[g] += shading * shading;
        for (int c = 0; c < C; ++c) colour[g][c] += shading * load(planes + c * kPlane + g * kWidth);
      }
    }
#pragma GCC unroll 4
    for (int g = 0; g < kGroup; ++g) {
      const int64_t x = g * kWidth;
      if (x >= length) break;
      const Floats factor = 1 / larger(weight[g], splat<float>(min_shading)), keep = load_floats(inside + x);
      for (int c = 0; c < C; ++c) colour[g][c] = larger(finite_or_zero(colour[g][c] * factor), Floats{});
      write_pixels(normals + (first + x) * 3, n[g], keep, length - x);
      write_pixels(albedo + (first + x) * C, colour[g], keep, length - x);
    }
  }

  void run() const {
    const int64_t pixels = frames.height() * frames.width(), planes = frames.count() * C;
    parallel_for(ceil_div(pixels, kBlock), planes * kBlock, [&](int64_t begin, int64_t end) {
      Scratch<float> scratch(planes * kPlane);
      std::fill_n(scratch.data(), planes * kPlane, 0.f);  // the last block's spare lanes are computed too
      for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock)
        fit_block(first, std::min<int64_t>(kBlock, pixels - first), scratch.data());
      finish_streams();
    });
  }
};

// lights and inverse (K, 3); luma (C); mask (H, W); given (1, H, W, 3) or None; normals (H, W, 3); albedo
// (H, W, C). All but stored and given are contiguous.
void fit_lambertian(const Tensor& stored, const Tensor& scale, const Tensor& table, const Tensor& lights,
                    const Tensor& inverse, const Tensor& luma, double min_shading, const Tensor& mask,
                    const Tensor& given, const Tensor& normals, const Tensor& albedo) {
  const FrameReader frames(stored, scale, table);
  const int64_t pixels = frames.height() * frames.width();
  require(lights.numel() == 3 * frames.count(), "expected one light a frame");
  require(mask.numel() == pixels && (!given || given.numel() == 3 * pixels), "expected the frames' size");
  std::optional<FrameReader> given_normals;
  if (given) given_normals.emplace(given);
  const auto fit = [&]<int C>() {
    LambertianFit<C>{frames,
                     given ? &*given_normals : nullptr,
                     lights.data<float>(),
                     inverse.data<float>(),
                     luma.data<float>(),
                     static_cast<float>(min_shading),
                     reinterpret_cast<const uint8_t*>(mask.data<bool>()),
                     normals.data<float>(),
                     albedo.data<float>()}
        .run();
  };
  frames.channels() == 1 ? fit.operator()<1>() : fit.operator()<3>();
}

FASTPS_KERNEL(linear_frames);
FASTPS_KERNEL(fit_lambertian);

}  // namespace
}  // namespace fastps::FASTPS_ISA
