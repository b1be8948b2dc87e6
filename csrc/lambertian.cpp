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

// Unrolled, so that arrays over the group stay in registers.
#define FASTPS_EACH_VECTOR(g) _Pragma("GCC unroll 4") for (int g = 0; g < kGroup; ++g)

constexpr float kLuma[3] = {0.2989f, 0.587f, 0.114f};
constexpr float kMinShading = 0.03f, kDamping = 1e-3f;
constexpr int kRounds = 6, kFewestToWeigh = 5;

struct Trust {
  float shadow, above, below;

  FASTPS_INLINE Floats lit(Floats grey) const {
    const Floats squared = grey * grey, share = squared * rough_inverse(squared + shadow * shadow);
    return share * share;
  }

  FASTPS_INLINE Floats agreeing(Floats error) const {
    const Floats relative = larger(error * (1 / above), error * (-1 / below));
    return rough_inverse(1 + relative * relative);
  }
};

constexpr Trust kForNormals{0.3f, 0.05f, 0.1f}, kForAlbedo{0.5f, 0.03f, 0.3f};

// Writes the first `count` pixels of C channels, zero where `inside` is.
template <int C>
FASTPS_INLINE void write_pixels(float* target, Floats (&v)[C], Floats inside, int64_t count, bool is_large) {
  for (int c = 0; c < C; ++c) v[c] = inside != 0 ? v[c] : 0;
  if constexpr (C == 3) interleave(v);
  for (int c = 0; c < C; ++c) {
    if (count >= kWidth && is_large) {
      stream(target + c * kWidth, v[c]);
    } else {
      store(target + c * kWidth, v[c], std::max<int64_t>(count * C - c * kWidth, 0));
    }
  }
}

// Returns the length. A vector with no direction faces the camera.
FASTPS_INLINE Floats normalize(Floats (&n)[3]) {
  // Cancelling the largest exponent keeps the squares in range at any exposure, and needs no division.
  Ints<float> exponent{};
  for (int i = 0; i < 3; ++i) exponent = larger(exponent, (Ints<float>)n[i] & 0x7f800000);
  for (int i = 0; i < 3; ++i) n[i] *= (Floats)(0x7f000000 - exponent);
  const Floats length = root(finite_or_zero(n[0] * n[0] + n[1] * n[1] + n[2] * n[2]));
  const Floats inverse = 1 / length;
  for (int i = 0; i < 3; ++i) n[i] = length > 0 ? n[i] * inverse : splat<float>(i == 2);
  return length * (Floats)exponent;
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
  bool is_large;  // too large for the outputs to stay in the cache
};

// One thread's share. Each frame is read from memory once, into `planes`, where every pass finds it.
template <int C, bool kNear>
class LambertianFit : Task {
 public:
  explicit LambertianFit(const Task& task)
      : Task(task),
        count_(frames.count()),
        planes_(count_ * C * kPlane),
        toward_(kNear ? count_ * 3 * kSpan : 0),
        greys_(count_ * kGroup),
        lit_(count_ * kGroup) {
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
    alignas(64) float directions[3 * kPlane];
    if (given) {
      std::fill_n(directions, 3 * kPlane, 0.f);
      given->read(0, first, length, directions, kPlane);
    }
    for (int64_t x = 0; x < length; x += kSpan) {
      if constexpr (kNear) aim(first + x);
      if (!given)
        is_robust ? fit_robustly(&planes_[x], directions + x) : fit_plainly(&planes_[x], directions + x);
      const auto finish_with = given || is_robust         ? &LambertianFit::finish<kSearching>
                               : count_ >= kFewestToWeigh ? &LambertianFit::finish<kChecking>
                                                          : &LambertianFit::finish<kBlind>;
      (this->*finish_with)(&planes_[x], directions + x, inside + x, first + x, length - x);
    }
  }

 private:
  // How the albedo finds highlights and shadows: not at all, from the plain fit's own albedo, or from
  // nothing.
  enum Care { kBlind, kChecking, kSearching };

  FASTPS_INLINE auto light(int64_t k, int g) const {
    return (kNear ? Lights<kNear>{&toward_[g * kWidth], kSpan} : Lights<kNear>{lights})[k];
  }

  FASTPS_INLINE Floats facing(int64_t k, int g, const Floats (&n)[3]) const {
    const auto [x, y, z] = light(k, g);
    return x * n[0] + y * n[1] + z * n[2];
  }

  static FASTPS_INLINE Floats luma(const float* planes, int64_t k, int g) {
    planes += k * C * kPlane + g * kWidth;
    if constexpr (C == 1) return load(planes);
    return kLuma[0] * load(planes) + kLuma[1] * load(planes + kPlane) + kLuma[2] * load(planes + 2 * kPlane);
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
        for (int i = 0; i < 3; ++i) store(&toward_[(3 * k + i) * kSpan + at], toward[i] * inverse);
      }
    }
  }

  FASTPS_INLINE void fit_plainly(const float* planes, float* directions) const {
    Floats n[kGroup][3] = {};
    if constexpr (kNear) {
      FASTPS_EACH_VECTOR(g) {
        NormalEquations equations;
        for (int64_t k = 0; k < count_; ++k) equations.add(light(k, g), splat<float>(1), luma(planes, k, g));
        equations.add_solution_to(n[g]);
      }
    } else {
      for (int64_t k = 0; k < count_; ++k) {
        FASTPS_EACH_VECTOR(g) {
          const Floats value = luma(planes, k, g);
          for (int i = 0; i < 3; ++i) n[g][i] += inverse[3 * k + i] * value;
        }
      }
    }
    FASTPS_EACH_VECTOR(g) {
      for (int i = 0; i < 3; ++i) store(directions + i * kPlane + g * kWidth, n[g][i]);
    }
  }

  void fit_robustly(const float* planes, float* directions) {
    Floats n[kGroup][3] = {};
    for (int g = 0; g < kGroup; ++g) {
      Floats roots{}, *greys = &greys_[g * count_], *lit = &lit_[g * count_];
      for (int64_t k = 0; k < count_; ++k) roots += root(greys[k] = larger(luma(planes, k, g), Floats{}));
      const Floats factor = finite_or_zero(float(count_ * count_) / (roots * roots));
      NormalEquations equations;
      for (int64_t k = 0; k < count_; ++k) {
        const Floats grey = greys[k] *= factor;
        const Floats weight = (lit[k] = kForNormals.lit(grey)) * rough_inverse(1 + grey * grey);
        equations.add(light(k, g), weight + kDamping, weight * grey);
      }
      equations.add_solution_to(n[g]);
    }
    for (int round = 0; round < kRounds; ++round) {
      for (int g = 0; g < kGroup; ++g) {
        const Floats *greys = &greys_[g * count_], *lit = &lit_[g * count_];
        NormalEquations equations;
        for (int64_t k = 0; k < count_; ++k) {
          const Floats error = greys[k] - facing(k, g, n[g]), weight = lit[k] * kForNormals.agreeing(error);
          equations.add(light(k, g), weight + kDamping, weight * error);
        }
        equations.add_solution_to(n[g]);
      }
    }
    for (int g = 0; g < kGroup; ++g)
      for (int i = 0; i < 3; ++i) store(directions + i * kPlane + g * kWidth, n[g][i]);
  }

  // Fits the albedo, and writes it and the unit normals.
  template <Care kCare>
  void finish(const float* planes, const float* directions, const uint8_t* inside, int64_t first,
              int64_t length) {
    const int64_t count = count_;
    Floats* const greys = greys_.data();
    Floats n[kGroup][3], reflectance[kGroup], factor[kGroup] = {};
    for (int64_t k = 0; kCare != kBlind && k < count; ++k) {
      FASTPS_EACH_VECTOR(g) factor[g] += greys[k * kGroup + g] = larger(luma(planes, k, g), Floats{});
    }
    FASTPS_EACH_VECTOR(g) {
      for (int i = 0; i < 3; ++i) n[g][i] = load(directions + i * kPlane + g * kWidth);
      factor[g] = float(count) / factor[g];
      const Floats norm = normalize(n[g]);
      reflectance[g] = kCare == kChecking ? norm * factor[g] : Floats{};
    }

    // Calls take(k, g, weight, grey, shading) for each observation.
    const auto weigh = [&](const Trust trust, auto&& take) FASTPS_LAMBDA {
      for (int64_t k = 0; k < count; ++k) {
        FASTPS_EACH_VECTOR(g) {
          Floats shading = larger(facing(k, g, n[g]), Floats{}), weight = shading, grey{};
          if constexpr (kCare != kBlind) {
            grey = greys[k * kGroup + g] * factor[g];
            weight *= trust.lit(grey) * trust.agreeing(grey - reflectance[g] * shading);
          }
          take(k, g, weight, grey, shading);
        }
      }
    };
    const auto improve = [&](const Trust trust) FASTPS_LAMBDA {
      Floats shown[kGroup] = {}, expected[kGroup] = {};
      weigh(trust, [&](int64_t, int g, Floats weight, Floats grey, Floats shading)
                       FASTPS_LAMBDA { shown[g] += weight * grey, expected[g] += weight * shading; });
      FASTPS_EACH_VECTOR(g) reflectance[g] = shown[g] / expected[g];
    };
    if constexpr (kCare == kSearching) improve({kForAlbedo.shadow, 1, 1}), improve(kForAlbedo);

    Floats total[kGroup] = {}, expected[kGroup] = {}, colour[kGroup][C] = {};
    weigh(kForAlbedo, [&](int64_t k, int g, Floats weight, Floats, Floats shading) FASTPS_LAMBDA {
      total[g] += weight, expected[g] += weight * shading;
      for (int c = 0; c < C; ++c) colour[g][c] += weight * load(planes + (k * C + c) * kPlane + g * kWidth);
    });
    FASTPS_EACH_VECTOR(g) {
      const int64_t x = g * kWidth;
      if (x >= length) break;
      const Floats inverse = 1 / larger(expected[g], kMinShading * total[g]), keep = load_floats(inside + x);
      for (int c = 0; c < C; ++c) colour[g][c] = larger(finite_or_zero(colour[g][c] * inverse), Floats{});
      write_pixels(normals + (first + x) * 3, n[g], keep, length - x, is_large);
      write_pixels(albedo + (first + x) * C, colour[g], keep, length - x, is_large);
    }
  }

  const int64_t count_;
  Scratch<float> planes_, toward_;
  Scratch<Floats> greys_, lit_;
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
                  albedo.data<float>(),
                  pixels > (1 << 16)};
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
