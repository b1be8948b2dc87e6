// Normals and albedo under the Lambertian model, from frames as they are stored; stereo/lambertian.py
// specifies it, and explains the constants.
#include <optional>

#include "frames/corrected.h"
#include "lights.h"
#include "parallel.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

// A block's planes lie a little more than its length apart, so that they fall into different cache sets.
constexpr int kBlock = 128;
constexpr int kPlane = kBlock + 16;

constexpr int kGroup = kWidth == 16 ? 4 : 2;  // vectors in flight, to hide the latency of sums and roots
constexpr int kSpan = kGroup * kWidth;
constexpr uint8_t kOutside[kBlock] = {};

constexpr float kLuma[3] = {0.2989f, 0.587f, 0.114f};
constexpr float kMinShading = 0.03f, kDamping = 1e-3f;

struct Trust {
  float shadow, above, below;
  int rounds;

  FASTPS_INLINE Floats lit(Floats grey) const {
    const Floats squared = grey * grey, share = squared * rough_inverse(squared + shadow * shadow);
    return share * share;
  }

  FASTPS_INLINE Floats agreeing(Floats error) const {
    const Floats relative = larger(error * (1 / above), error * (-1 / below));
    return rough_inverse(1 + relative * relative);
  }
};

constexpr Trust kForNormals{0.3f, 0.05f, 0.1f, 8}, kForAlbedo{0.5f, 0.03f, 0.3f, 2};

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

struct NormalEquations {
  Floats xx{}, xy{}, xz{}, yy{}, yz{}, zz{}, a{}, b{}, c{};

  template <class Light>
  FASTPS_INLINE void add(const Light& light, Floats weight, Floats weighted_value) {
    const auto [x, y, z] = light;
    const Floats wx = weight * x, wy = weight * y;
    xx += wx * x, xy += wx * y, xz += wx * z, yy += wy * y, yz += wy * z, zz += weight * z * z;
    a += weighted_value * x, b += weighted_value * y, c += weighted_value * z;
  }

  FASTPS_INLINE void add_solution_to(Floats (&n)[3]) const {
    const Floats first = 1 / xx, p = xy * first, q = xz * first;
    const Floats second = 1 / (yy - p * xy), r = (yz - p * xz) * second, rest = b - p * a;
    const Floats z = (c - q * a - r * rest) / (zz - q * xz - r * (yz - p * xz)), y = rest * second - r * z;
    n[0] += a * first - p * y - q * z, n[1] += y, n[2] += z;
  }
};

struct Task {
  const CorrectedFrames& frames;
  const FrameReader* given;       // normals to use instead of solving for them
  const float *lights, *inverse;  // without an inverse, the lights are positions
  int64_t top;
  bool is_robust;
  const uint8_t* mask;
  float *normals, *albedo;
};

// One thread's share. Each frame is read from memory once, into `planes`, where every pass finds it.
template <int C, bool kNear>
class LambertianFit : Task {
 public:
  explicit LambertianFit(const Task& task)
      : Task(task),
        count_(frames.count()),
        planes_(count_ * C * kPlane),
        seen_(count_),
        directions_(kNear ? count_ * 3 * kSpan : 0) {
    std::fill_n(planes_.data(), count_ * C * kPlane, 0.f);  // the last block's spare lanes are computed too
  }

  void fit_block(int64_t first, int64_t length) {
    alignas(64) uint8_t inside[kBlock] = {};
    mask ? std::memcpy(inside, mask + first, length) : std::memset(inside, 1, length);
    if (std::memcmp(inside, kOutside, kBlock) == 0) {
      std::fill_n(normals + first * 3, length * 3, 0.f);
      std::fill_n(albedo + first * C, length * C, 0.f);
      return;
    }
    for (int64_t k = 0; k < count_; ++k) frames.read(k, first, length, &planes_[k * C * kPlane], kPlane);
    alignas(64) float given_planes[3 * kPlane];
    if (given) {
      std::fill_n(given_planes, 3 * kPlane, 0.f);
      given->read(0, first, length, given_planes, kPlane);
    }

    for (int64_t x = 0; x < length; x += kSpan) {
      if constexpr (kNear) aim(first + x);
      Floats n[kGroup][3] = {}, level[kGroup] = {}, colour[kGroup][C];
      take_luma(&planes_[x], level, n);
      if (given) {
        for (int g = 0; g < kGroup; ++g)
          for (int i = 0; i < 3; ++i) n[g][i] = load(given_planes + i * kPlane + x + g * kWidth);
      } else if (is_robust) {
        fit_robustly(n);
      }
      for (int g = 0; g < kGroup; ++g) normalize(n[g]);
      fit_albedo(&planes_[x], level, n, colour);
#pragma GCC unroll 4
      for (int g = 0; g < kGroup; ++g) {
        const int64_t at = x + g * kWidth;
        if (at >= length) break;
        const Floats keep = load_floats(inside + at);
        write_pixels(normals + (first + at) * 3, n[g], keep, length - at);
        write_pixels(albedo + (first + at) * C, colour[g], keep, length - at);
      }
    }
  }

 private:
  // A group of pixels under one light.
  struct Seen {
    Floats luma[kGroup], grey[kGroup], shading[kGroup], weight[kGroup];
  };

  FASTPS_INLINE auto light(int64_t k, int g) const {
    return (kNear ? Lights<kNear>{&directions_[g * kWidth], kSpan} : Lights<kNear>{lights})[k];
  }

  FASTPS_INLINE Floats facing(int64_t k, int g, const Floats (&n)[3]) const {
    const auto [x, y, z] = light(k, g);
    return x * n[0] + y * n[1] + z * n[2];
  }

  void aim(int64_t first) {
    alignas(64) float rows[kSpan], columns[kSpan];
    for (int64_t i = 0, row = first / frames.width(), column = first % frames.width(); i < kSpan; ++i) {
      rows[i] = top + row, columns[i] = column;
      if (++column == frames.width()) column = 0, ++row;
    }
    for (int64_t k = 0; k < count_; ++k) {
      const float* position = lights + 3 * k;
      for (int at = 0; at < kSpan; at += kWidth) {
        const Floats toward[3] = {position[0] - load(columns + at), position[1] + load(rows + at),
                                  splat<float>(position[2])};
        const Floats inverse =
            1 / root(toward[0] * toward[0] + toward[1] * toward[1] + toward[2] * toward[2]);
        for (int i = 0; i < 3; ++i) store(&directions_[(3 * k + i) * kSpan + at], toward[i] * inverse);
      }
    }
  }

  // Also sums the luma, and solves plain least squares if that is wanted.
  FASTPS_INLINE void take_luma(const float* planes, Floats (&level)[kGroup], Floats (&n)[kGroup][3]) {
    const bool is_plain = !given && !is_robust;
    for (int64_t k = 0; k < count_; ++k, planes += C * kPlane) {
      for (int g = 0; g < kGroup; ++g) {
        Floats luma = load(planes + g * kWidth);
        if constexpr (C == 3) luma *= kLuma[0];
        for (int c = 1; c < C; ++c) luma += kLuma[c] * load(planes + c * kPlane + g * kWidth);
        if constexpr (kNear) seen_[k].grey[g] = luma;
        level[g] += seen_[k].luma[g] = larger(luma, Floats{});
        if (!kNear && is_plain)
          for (int i = 0; i < 3; ++i) n[g][i] += inverse[3 * k + i] * luma;
      }
    }
    for (int g = 0; kNear && is_plain && g < kGroup; ++g) {
      NormalEquations equations;
      for (int64_t k = 0; k < count_; ++k) equations.add(light(k, g), splat<float>(1), seen_[k].grey[g]);
      equations.add_solution_to(n[g]);
    }
  }

  FASTPS_INLINE void fit_robustly(Floats (&n)[kGroup][3]) {
    for (int g = 0; g < kGroup; ++g) {
      Floats roots{};
      for (int64_t k = 0; k < count_; ++k) roots += root(seen_[k].luma[g]);
      const Floats factor = finite_or_zero(float(count_ * count_) / (roots * roots));
      NormalEquations equations;
      for (int64_t k = 0; k < count_; ++k) {
        const Floats grey = seen_[k].grey[g] = seen_[k].luma[g] * factor;
        const Floats weight = (seen_[k].weight[g] = kForNormals.lit(grey)) * rough_inverse(1 + grey * grey);
        equations.add(light(k, g), weight + kDamping, weight * grey);
      }
      equations.add_solution_to(n[g]);
    }
    for (int round = 0; round < kForNormals.rounds; ++round) {
      for (int g = 0; g < kGroup; ++g) {
        NormalEquations equations;
        for (int64_t k = 0; k < count_; ++k) {
          const Floats error = seen_[k].grey[g] - facing(k, g, n[g]);
          const Floats weight = seen_[k].weight[g] * kForNormals.agreeing(error);
          equations.add(light(k, g), weight + kDamping, weight * error);
        }
        equations.add_solution_to(n[g]);
      }
    }
  }

  FASTPS_INLINE void fit_albedo(const float* planes, const Floats (&level)[kGroup],
                                const Floats (&n)[kGroup][3], Floats (&colour)[kGroup][C]) {
    Floats factor[kGroup], shown[kGroup] = {}, expected[kGroup] = {}, reflectance[kGroup];
    for (int g = 0; g < kGroup; ++g) factor[g] = float(count_) * rough_inverse(level[g]);
    for (int64_t k = 0; k < count_; ++k) {
      Seen& seen = seen_[k];
      for (int g = 0; g < kGroup; ++g) {
        const Floats grey = seen.grey[g] = seen.luma[g] * factor[g];
        const Floats shading = seen.shading[g] = larger(facing(k, g, n[g]), Floats{});
        const Floats weight =
            (seen.weight[g] = shading * kForAlbedo.lit(grey)) * rough_inverse(1 + grey * grey);
        shown[g] += weight * grey, expected[g] += weight * shading;
      }
    }
    const auto start_round = [&]() FASTPS_LAMBDA {
      for (int g = 0; g < kGroup; ++g)
        reflectance[g] = shown[g] * rough_inverse(expected[g]), shown[g] = expected[g] = Floats{};
    };
    const auto weigh = [&](const Seen& seen, int g) FASTPS_LAMBDA {
      const Floats weight =
          seen.weight[g] * kForAlbedo.agreeing(seen.grey[g] - reflectance[g] * seen.shading[g]);
      expected[g] += weight * seen.shading[g];
      return weight;
    };
    for (int round = 1; round < kForAlbedo.rounds; ++round) {
      start_round();
      for (int64_t k = 0; k < count_; ++k)
        for (int g = 0; g < kGroup; ++g) shown[g] += weigh(seen_[k], g) * seen_[k].grey[g];
    }
    start_round();
    Floats total[kGroup] = {}, sums[kGroup][C] = {};
    for (int64_t k = 0; k < count_; ++k, planes += C * kPlane) {
      for (int g = 0; g < kGroup; ++g) {
        const Floats weight = weigh(seen_[k], g);
        total[g] += weight;
        for (int c = 0; c < C; ++c) sums[g][c] += weight * load(planes + c * kPlane + g * kWidth);
      }
    }
    for (int g = 0; g < kGroup; ++g) {
      const Floats inverse = 1 / larger(expected[g], kMinShading * total[g]);
      for (int c = 0; c < C; ++c) colour[g][c] = larger(finite_or_zero(sums[g][c] * inverse), Floats{});
    }
  }

  const int64_t count_;
  Scratch<float> planes_;
  Scratch<Seen> seen_;
  Scratch<float> directions_;
};

// lights (K, 3) and their inverse (K, 3); or, with no inverse, near lights' positions in pixels from the
// first pixel of a capture whose row `top` is the frames' first. mask (H, W) or None; given (1, H, W, 3) or
// None; normals (H, W, 3); albedo (H, W, C). All but given are contiguous.
void fit_lambertian(FASTPS_FRAME_PARAMETERS, const Tensor& lights, const Tensor& inverse, int64_t top,
                    bool is_robust, const Tensor& mask, const Tensor& given, const Tensor& normals,
                    const Tensor& albedo) {
  const CorrectedFrames frames(FASTPS_FRAME_ARGUMENTS);
  const int64_t pixels = frames.height() * frames.width();
  require(lights.numel() == 3 * frames.count(), "expected one light a frame");
  require((!mask || mask.numel() == pixels) && (!given || given.numel() == 3 * pixels) &&
              normals.numel() == 3 * pixels && albedo.numel() == frames.channels() * pixels,
          "expected the frames' size");
  std::optional<FrameReader> given_normals;
  if (given) given_normals.emplace(given);
  const Task task{frames,
                  given ? &*given_normals : nullptr,
                  lights.data<float>(),
                  inverse.data<float>(),
                  top,
                  is_robust,
                  reinterpret_cast<const uint8_t*>(mask.data<bool>()),
                  normals.data<float>(),
                  albedo.data<float>()};
  const auto run = [&]<int C, bool kNear>() {
    parallel_for(ceil_div(pixels, kBlock), frames.count() * C * kBlock, [&](int64_t begin, int64_t end) {
      LambertianFit<C, kNear> fit(task);
      for (int64_t first = begin * kBlock; first < end * kBlock; first += kBlock)
        fit.fit_block(first, std::min<int64_t>(kBlock, pixels - first));
      finish_streams();
    });
  };
  if (frames.channels() == 1) return inverse ? run.operator()<1, false>() : run.operator()<1, true>();
  inverse ? run.operator()<3, false>() : run.operator()<3, true>();
}

FASTPS_KERNEL(fit_lambertian);

}  // namespace
}  // namespace fastps::FASTPS_ISA
