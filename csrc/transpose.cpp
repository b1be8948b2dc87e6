// Planes turned into the rows, one a pixel, that a layer reads: see stereo/networks/rows.py.
#include "parallel.h"
#include "registry.h"
#include "vector_math.h"

namespace fastps::FASTPS_ISA {
namespace {

using V = Vec<float>;
constexpr int kWidth = kLanes<float>;
constexpr int kBlock = 64;  // pixels whose rows are finished before the next ones are begun

// Lanes of `a` and `b` in turn, from lane kFirst of each.
template <int kFirst, int... I>
FASTPS_INLINE V zip(V a, V b, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(a, b, (kFirst + I / 2 + I % 2 * kWidth)...);
}

FASTPS_INLINE void transpose(V (&square)[kWidth]) {
  constexpr auto lanes = std::make_integer_sequence<int, kWidth>{};
#pragma GCC unroll 4
  for (int round = 1; round < kWidth; round *= 2) {
    V zipped[kWidth];
#pragma GCC unroll 8
    for (int i = 0; i < kWidth / 2; ++i) {
      zipped[2 * i] = zip<0>(square[i], square[i + kWidth / 2], lanes);
      zipped[2 * i + 1] = zip<kWidth / 2>(square[i], square[i + kWidth / 2], lanes);
    }
    std::copy_n(zipped, kWidth, square);
  }
}

// rows (B, P, N) from planes (B, K, P), both contiguous, with zeros from K to N. Unless `gain` is zero, a
// value becomes gain * log(value + offset) + shift.
void planes_to_rows(const Tensor& rows, const Tensor& planes, double gain, double offset, double shift) {
  const int64_t count = planes.shape[1], pixels = planes.shape[2], length = rows.shape[2];
  require(rows.numel() == planes.shape[0] * pixels * length && length >= count, "expected a row a pixel");
  const int64_t blocks = ceil_div(pixels, kBlock);
  const auto run = [&]<class T>() {
    parallel_for(planes.shape[0] * blocks, kBlock * count, [&](int64_t begin, int64_t end) {
      const float times = gain, before = offset, after = shift;
      for (int64_t index = begin; index < end; ++index) {
        const int64_t b = index / blocks, first = index % blocks * kBlock;
        for (int64_t k = 0; k < length; k += kWidth) {
          for (int64_t p = first; p < std::min(first + kBlock, pixels); p += kWidth) {
            V square[kWidth] = {};
            for (int i = 0; i < std::min<int64_t>(kWidth, count - k); ++i) {
              const float* source = planes.data<float>() + (b * count + k + i) * pixels + p;
              __builtin_prefetch(source + kBlock, 0, 2);
              const V value = load(source, pixels - p);
              square[i] = times != 0 ? times * logarithm(value + before) + after : value;
            }
            transpose(square);
            T* const target = rows.data<T>() + (b * pixels + p) * length + k;
            for (int i = 0; i < std::min<int64_t>(kWidth, pixels - p); ++i)
              store(target + i * length, square[i], length - k);
          }
        }
      }
    });
  };
  rows.dtype == Dtype::kBFloat16 ? run.operator()<BFloat16>() : run.operator()<float>();
}

FASTPS_KERNEL(planes_to_rows);

}  // namespace
}  // namespace fastps::FASTPS_ISA
