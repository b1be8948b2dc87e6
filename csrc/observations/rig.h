// Where lights land in a map, and each one's share of its cell.
//
// Vector lanes are pixels. Near lights differ from lane to lane, while a distant one is a scalar that
// serves them all. The same code handles both: only `add` and `get` know the difference.
#pragma once

#include <algorithm>

#include "../simd.h"

namespace fastps::FASTPS_ISA::observations {

inline constexpr double kMinWeight = 1e-6;  // MIN_WEIGHT in reference.py

template <class To, class From>
FASTPS_INLINE To convert(From value) {
  if constexpr (std::is_arithmetic_v<From>) {
    return static_cast<To>(value);
  } else {
    return __builtin_convertvector(value, To);
  }
}

// One V per cell of a map, zero at first.
template <class V>
class Grid {
 public:
  // The cell of lights that land nowhere. It lies past the cells that a tile at the map's end overhangs.
  static int64_t nowhere(int64_t size) { return size * size + 32; }

  explicit Grid(int64_t size) : count_(nowhere(size) + 1), cells_(count_) { clear(); }

  V* data() const { return cells_.data(); }
  void clear() { std::memset(data(), 0, count_ * sizeof(V)); }

  template <class Index>
  FASTPS_INLINE void add(const Index& cell, const V& value) {
    if constexpr (std::is_integral_v<Index>) {
      cells_[cell] += value;
    } else {
      for (size_t i = 0; i < sizeof(V) / sizeof(value[0]); ++i) cells_[cell[i]][i] += value[i];
    }
  }

  template <class Index>
  FASTPS_INLINE V get(const Index& cell) const {
    if constexpr (std::is_integral_v<Index>) {
      return cells_[cell];
    } else {
      V value{};
      for (size_t i = 0; i < sizeof(V) / sizeof(value[0]); ++i) value[i] = cells_[cell[i]][i];
      return value;
    }
  }

 private:
  int64_t count_;
  Scratch<V> cells_;
};

struct Options {
  int64_t size;
  bool bilinear, mosaic, normalize, average;

  int corners() const { return bilinear ? 4 : 1; }
};

// The x and y of light k are lights[(3 * k + axis) * pitch]. Its entries are k * corners + corner.
template <class R, bool near>
class Rig {
 public:
  using V = std::conditional_t<near, Vec<R>, R>;
  using Index = std::conditional_t<near, Ints<R>, int32_t>;

  Rig(int64_t count, const Options& options)
      : entries(count * options.corners()),
        cell(entries),
        share(entries),
        count_(count),
        options_(options),
        coverage_(options.size) {}

  void place(const V* lights, int64_t pitch) {
    const int32_t size = options_.size, nowhere = Grid<V>::nowhere(size);
    const int corners = options_.corners();
    for (int64_t k = 0; k < count_; ++k) {
      const V x = lights[3 * k * pitch], y = lights[(3 * k + 1) * pitch];
      const Axis column = along_axis(x), row = along_axis(y);
      for (int corner = 0; corner < corners; ++corner) {
        const V weight = corners == 4 ? column.weight[corner % 2] * row.weight[corner / 2] : V{} + 1;
        const auto lands = (x == x) & (y == y) & (weight >= R(kMinWeight));
        const Index at = (row.low + corner / 2) * size + column.low + corner % 2;
        cell[k * corners + corner] = lands ? at : nowhere;
        share[k * corners + corner] = lands ? weight : V{};
      }
    }
    if (!options_.average) return;
    coverage_.clear();
    for (int64_t e = 0; e < entries; ++e) coverage_.add(cell[e], share[e]);
    for (int64_t e = 0; e < entries; ++e) share[e] /= coverage(e);
  }

  // The lights' gradient from that of their bilinear shares. As share = weight / coverage,
  // grad_weight = (grad_share - its weighted mean over the cell) / coverage.
  void backward(const V* lights, int64_t pitch, const V* grad_share, Grid<V>& means, V* grad_lights) const {
    means.clear();
    if (options_.average) {
      for (int64_t e = 0; e < entries; ++e) means.add(cell[e], share[e] * grad_share[e]);
    }
    for (int64_t k = 0; k < count_; ++k) {
      const Axis column = along_axis(lights[3 * k * pitch]), row = along_axis(lights[(3 * k + 1) * pitch]);
      V grad[4];
      for (int64_t corner = 0, e = 4 * k; corner < 4; ++corner, ++e) {
        const V of_weight =
            options_.average ? (grad_share[e] - means.get(cell[e])) / coverage(e) : grad_share[e];
        grad[corner] = share[e] > 0 ? of_weight : V{};
      }
      grad_lights[3 * k * pitch] =
          column.slope * ((grad[1] - grad[0]) * row.weight[0] + (grad[3] - grad[2]) * row.weight[1]);
      grad_lights[(3 * k + 1) * pitch] =
          row.slope * ((grad[2] - grad[0]) * column.weight[0] + (grad[3] - grad[1]) * column.weight[1]);
      grad_lights[(3 * k + 2) * pitch] = V{};
    }
  }

  const int64_t entries;
  Scratch<Index> cell;
  Scratch<V> share;

 private:
  struct Axis {
    Index low;
    V weight[2], slope;
  };

  FASTPS_INLINE Axis along_axis(V light) const {
    const R last = options_.size - 1;
    const V free = (light + 1) * (last / 2);
    const V positive = free > 0 ? free : V{};  // also for NaN
    const V position = positive < last ? positive : V{} + last;
    const Index low = convert<Index>(position);
    const V fraction = position - convert<V>(low);
    return {low, {1 - fraction, fraction}, (light > -1) & (light < 1) ? V{} + last / 2 : V{}};
  }

  FASTPS_INLINE V coverage(int64_t entry) const {
    const V total = coverage_.get(cell[entry]);
    return total > 0 ? total : V{} + 1;
  }

  int64_t count_;
  Options options_;
  Grid<V> coverage_;
};

}  // namespace fastps::FASTPS_ISA::observations
