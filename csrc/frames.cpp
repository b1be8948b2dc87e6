// Kernels that read a capture's frames as they are stored: see arrays/frames.py and stereo/masks.py.
#include <cmath>

#include "frames/corrected.h"
#include "parallel.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

// out (K, C, H, W)
void linear_frames(FASTPS_FRAME_PARAMETERS, const Tensor& out) {
  const CorrectedFrames frames(FASTPS_FRAME_ARGUMENTS);
  const int64_t pixels = frames.height() * frames.width(), values = frames.channels() * pixels;
  require(out.numel() == frames.count() * values, "expected the frames' size");
  float* target = out.data<float>();
  parallel_for(frames.count(), values, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) frames.read(k, 0, pixels, target + k * values, pixels);
  });
}

// places (2, P) are rows and columns; out (K, C, P).
void linear_pixels(const Tensor& stored, const Tensor& scale, const Tensor& table, const Tensor& places,
                   const Tensor& out) {
  const FrameReader frames(stored, scale, table);
  const int64_t pixels = places.shape[1], values = frames.channels() * pixels;
  const int64_t *rows = places.data<int64_t>(), *columns = rows + pixels;
  require(out.numel() == frames.count() * values, "expected a value a place");
  for (int64_t p = 0; p < pixels; ++p) {
    require(0 <= rows[p] && rows[p] < frames.height() && 0 <= columns[p] && columns[p] < frames.width(),
            "expected places inside the frames");
  }
  constexpr int kMissCost = 8;
  parallel_for(frames.count(), kMissCost * pixels, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k)
      frames.gather(k, rows, columns, pixels, out.data<float>() + k * values);
  });
}

constexpr int kRun = 64;

int count_set(const uint8_t* flags, int64_t length) {
  uint8_t count = 0;
  if (length < kRun) return length - std::count(flags, flags + length, 0);
  for (int i = 0; i < kRun; ++i) count += flags[i] != 0;
  return count;
}

// Fills places (2, P) with rows and columns spread evenly over a contiguous mask, or over all if it is None.
void spread_over(const Tensor& mask, int64_t height, int64_t width, const Tensor& places) {
  const auto* flags = reinterpret_cast<const uint8_t*>(mask.data<bool>());
  const int64_t size = height * width, count = places.shape[1];
  require(!mask || mask.numel() == size, "expected a mask of that size");
  int64_t total = flags ? 0 : size;
  for (int64_t at = 0; flags && at < size; at += kRun) total += count_set(flags + at, size - at);
  require(total > 0, "expected a mask with a pixel");

  int64_t* target = places.data<int64_t>();
  for (int64_t p = 0, at = 0, passed = 0; p < count; ++p) {
    // Golden-ratio offsets keep the samples from lining up in columns.
    const double turns = p * (std::sqrt(5.0) - 1) / 2, offset = turns - int64_t(turns);
    const int64_t rank = std::min<int64_t>((p + offset) * (double(total) / count), total - 1);
    int64_t pixel = rank;
    if (flags) {
      for (int run; passed + (run = count_set(flags + at, size - at)) <= rank; at += kRun) passed += run;
      pixel = at;
      for (int64_t ahead = rank - passed; (ahead -= flags[pixel] != 0) >= 0;) ++pixel;
    }
    target[p] = pixel / width, target[count + p] = pixel % width;
  }
}

FASTPS_KERNEL(linear_frames);
FASTPS_KERNEL(linear_pixels);
FASTPS_KERNEL(spread_over);

}  // namespace
}  // namespace fastps::FASTPS_ISA
