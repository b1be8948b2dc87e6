// Bilinear resampling between light cells and pixels, as F.interpolate(align_corners=False) does it.
#pragma once

#include <vector>

#include "shading.h"

namespace fastps::FASTPS_ISA::sh {

// Pixel p lies at cell ((2p + 1) cells - pixels) / (2 pixels), which is kept as an exact fraction.
// Interval i, from 0 to `cells`, holds the pixels between cells i - 1 and i.
struct Axis {
  int64_t pixels, cells;

  int64_t interval_of(int64_t pixel) const { return ((2 * pixel + 1) * cells + pixels) / (2 * pixels); }
  int64_t lower_cell(int64_t interval) const { return std::clamp<int64_t>(interval - 1, 0, cells - 1); }
  int64_t upper_cell(int64_t interval) const { return std::min(interval, cells - 1); }

  double upper_weight(int64_t pixel, int64_t interval) const {
    if (interval == 0 || interval == cells) return 0;
    return ((2 * pixel + 1) * cells - (2 * interval - 1) * pixels) / (2.0 * pixels);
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

// At most one vector of pixels, whose cells also fit one vector. Any ratio then resamples by permuting
// lanes, which is several times faster than gathering from memory.
template <class T>
struct Block {
  Ints<T> lower{}, upper{};  // the lanes of the cells beside each pixel
  Vec<T> upper_weight{};
  int pixel, cell, pixels = 0, cells = 0;  // counted from the start of the strip
  int first_term = 0, terms = 0;

  FASTPS_INLINE Vec<T> sample(Vec<T> window) const {
    const Vec<T> left = permute(window, lower);
    return left + upper_weight * (permute(window, upper) - left);
  }
};

// A run of pixel columns, cut into blocks. Neither its pixels nor its cells outnumber a span.
template <class T>
class Strip {
 public:
  static int64_t most_pixels(Axis axis) {
    return std::clamp<int64_t>((kSpanPixels - 2) * axis.pixels / axis.cells, 1, kSpanPixels);
  }

  Strip(Axis axis, int64_t first_pixel, bool with_adjoint)
      : pixel(first_pixel),
        pixels(std::min(most_pixels(axis), axis.pixels - pixel)),
        cell(axis.lower_cell(axis.interval_of(pixel))) {
    blocks.reserve(ceil_div(pixels, kLanes<T>));
    for (int p = 0; p < pixels; ++p) {
      const int64_t interval = axis.interval_of(pixel + p);
      const int lower = axis.lower_cell(interval) - cell, upper = axis.upper_cell(interval) - cell;
      if (p == 0 || blocks.back().pixels == kLanes<T> || upper - blocks.back().cell >= kLanes<T>)
        blocks.push_back({.pixel = p, .cell = lower});
      Block<T>& block = blocks.back();
      block.lower[block.pixels] = lower - block.cell;
      block.upper[block.pixels] = upper - block.cell;
      block.upper_weight[block.pixels++] = axis.upper_weight(pixel + p, interval);
      block.cells = upper - block.cell + 1;
      cells = upper + 1;
    }
    if (with_adjoint)
      for (Block<T>& block : blocks) list_terms(block);
  }

  // The adjoint of Block::sample, for nine vectors of pixels.
  FASTPS_INLINE Nine<T> to_cells(const Block<T>& block, const Nine<T>& values) const {
    Nine<T> sums{};
    for (int n = 0; n < block.terms; ++n) {
      const Term term = terms_[block.first_term + n];
      // An unused lane is skipped, not multiplied by zero, so that a NaN stays in its own cells.
      for (int k = 0; k < 9; ++k)
        sums[k] = term.weight != 0 ? sums[k] + term.weight * permute(values[k], term.pixel) : sums[k];
    }
    return sums;
  }

  // Calls body(block, block.pixels), with a constant for a full block.
  template <class Body>
  FASTPS_INLINE void for_each_block(Body&& body) const {
    for (const Block<T>& block : blocks) {
      if (block.pixels == kLanes<T>) {
        body(block, int64_t{kLanes<T>});
      } else {
        body(block, int64_t{block.pixels % kLanes<T>});
      }
    }
  }

  int64_t pixel, pixels, cell, cells = 0;
  std::vector<Block<T>> blocks;

 private:
  // Term n of a block brings each of its cells the nth of the pixels that the cell reaches.
  struct Term {
    Ints<T> pixel{};
    Vec<T> weight{};
  };

  void list_terms(Block<T>& block) {
    block.first_term = terms_.size();
    int used[kLanes<T>] = {};
    const auto add = [&](int lane, int p, Real<T> weight) {
      if (weight == 0) return;
      const size_t n = block.first_term + used[lane]++;
      if (n == terms_.size()) terms_.emplace_back();
      terms_[n].pixel[lane] = p;
      terms_[n].weight[lane] = weight;
    };
    for (int p = 0; p < block.pixels; ++p) {
      add(block.lower[p], p, 1 - block.upper_weight[p]);
      add(block.upper[p], p, block.upper_weight[p]);
    }
    block.terms = terms_.size() - block.first_term;
  }

  std::vector<Term> terms_;
};

}  // namespace fastps::FASTPS_ISA::sh
