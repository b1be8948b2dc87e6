// Bilinear resampling between light cells and pixels, as F.interpolate(align_corners=False) does it.
#pragma once

#include <vector>

#include "pixels.h"

namespace fastps::FASTPS_ISA::sh {

// Pixel p lies at cell ((2p + 1) cells - pixels) / (2 pixels), which is kept as an exact fraction.
// Interval i, from 0 to `cells`, holds the pixels between cells i - 1 and i.
struct Axis {
  int64_t pixels, cells;

  struct Taps {
    int64_t lower, upper;
    double upper_weight;

    double weight(int64_t cell) const {
      return (cell == lower ? 1 - upper_weight : 0) + (cell == upper ? upper_weight : 0);
    }
  };

  Taps taps(int64_t pixel) const {
    const int64_t position = (2 * pixel + 1) * cells + pixels, interval = position / (2 * pixels);
    const int64_t lower = std::max<int64_t>(interval - 1, 0), upper = std::min(interval, cells - 1);
    return {lower, upper, lower == upper ? 0 : position % (2 * pixels) / (2.0 * pixels)};
  }

  int64_t interval_start(int64_t interval) const {
    return interval == 0 ? 0 : std::min(((2 * interval - 1) * pixels + cells - 1) / (2 * cells), pixels);
  }
};

template <class V, class I>
FASTPS_INLINE V permute(V v, I lanes) {
#ifdef __clang__
  V result;
  for (size_t i = 0; i < sizeof(v) / sizeof(v[0]); ++i) result[i] = v[lanes[i]];
  return result;
#else
  return __builtin_shuffle(v, lanes);
#endif
}

// A run of pixels along an axis, cut into blocks whose pixels fit one vector and whose cells fit another.
// Any ratio then resamples by permuting lanes, which is several times faster than gathering from memory.
template <class T>
class Strip {
  using R = Real<T>;

 public:
  // Lanes of the cells beside each pixel.
  struct Block {
    Ints<T> lower{}, upper{};
    Vec<T> upper_weight{};
    int64_t pixel, cell, pixels = 0, cells = 0;
  };

  Strip(Axis axis, int64_t first, int64_t count) {
    blocks_.reserve(ceil_div(count, kLanes<T>));
    for (int64_t p = 0; p < count; ++p) {
      const Axis::Taps taps = axis.taps(first + p);
      if (p == 0 || blocks_.back().pixels == kLanes<T> || taps.upper - blocks_.back().cell >= kLanes<T>)
        blocks_.push_back({.pixel = p, .cell = taps.lower});
      Block& block = blocks_.back();
      block.lower[block.pixels] = taps.lower - block.cell;
      block.upper[block.pixels] = taps.upper - block.cell;
      block.upper_weight[block.pixels++] = taps.upper_weight;
      block.cells = taps.upper - block.cell + 1;
    }
  }

  const std::vector<Block>& blocks() const { return blocks_; }

  // pixels = scale * sampled cells + offset. It may write a vector past the last pixel.
  void sample(R* pixels, const T* cells, int64_t stride, R scale, R offset) const {
    for (const Block& block : blocks_) {
      const Vec<T> window = load(cells + block.cell * stride, block.cells, stride) * scale + offset;
      const Vec<T> lower = permute(window, block.lower), upper = permute(window, block.upper);
      store(pixels + block.pixel, lower + block.upper_weight * (upper - lower));
    }
  }

 private:
  std::vector<Block> blocks_;
};

// The adjoint of Strip::sample. Term n of a block brings each cell the nth of the pixels that it reaches.
template <class T>
class StripAdjoint {
  using R = Real<T>;

 public:
  StripAdjoint(Axis axis, int64_t first, int64_t count) : strip_(axis, first, count) {
    for (const auto& block : strip_.blocks()) {
      const size_t start = terms_.size();
      int used[kLanes<T>] = {};
      const auto add = [&](int cell, int pixel, R weight) {
        if (weight == 0) return;
        const size_t n = start + used[cell]++;
        if (n == terms_.size()) terms_.emplace_back();
        terms_[n].pixel[cell] = pixel;
        terms_[n].weight[cell] = weight;
      };
      for (int p = 0; p < block.pixels; ++p) {
        add(block.lower[p], p, 1 - block.upper_weight[p]);
        add(block.upper[p], p, block.upper_weight[p]);
      }
      ends_.push_back(terms_.size());
    }
  }

  // Adds nine rows of pixels, scaled, to nine rows of cells.
  void add(R* cells, int64_t cell_pitch, const R* pixels, int64_t pixel_pitch, const R* scales) const {
    size_t n = 0;
    for (size_t b = 0; b < ends_.size(); ++b) {
      const auto& block = strip_.blocks()[b];
      Vec<T> values[9], sums[9] = {};
      for (int k = 0; k < 9; ++k) values[k] = load(pixels + k * pixel_pitch + block.pixel, block.pixels);
      for (; n < ends_[b]; ++n) {
        const Term term = terms_[n];
        // An unused lane is skipped, not multiplied by zero, so that a NaN stays in its own cells.
        for (int k = 0; k < 9; ++k)
          sums[k] = term.weight != 0 ? sums[k] + term.weight * permute(values[k], term.pixel) : sums[k];
      }
      for (int k = 0; k < 9; ++k) {
        R* target = cells + k * cell_pitch + block.cell;
        store(target, load(target, block.cells) + scales[k] * sums[k], block.cells);
      }
    }
  }

 private:
  struct Term {
    Ints<T> pixel{};
    Vec<T> weight{};
  };

  Strip<T> strip_;
  std::vector<Term> terms_;
  std::vector<size_t> ends_;
};

}  // namespace fastps::FASTPS_ISA::sh
