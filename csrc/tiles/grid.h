// Where the tiles lie, and the loops over them that the tile kernels share.
#pragma once

#include "../parallel.h"
#include "../simd.h"

namespace fastps::FASTPS_ISA {

// Outputs past this size would not stay in the caches, so they are streamed.
inline constexpr int64_t kStreamBytes = 8 << 20;

// Tiles along one axis: `stride` apart, the last shifted inward.
struct Axis {
  int64_t size, tile, stride, count;

  Axis(int64_t size, int64_t tile, int64_t stride) : size(size), tile(tile), stride(stride) {
    require(0 < stride && stride <= tile && tile <= size, "expected 0 < stride <= tile <= size");
    count = ceil_div(size - tile, stride) + 1;
  }

  int64_t start(int64_t index) const { return std::min(index * stride, size - tile); }
  int64_t first_covering(int64_t position) const {
    return std::max<int64_t>(position - tile + stride, 0) / stride;
  }
};

struct Grid {
  Axis y, x;

  int64_t count() const { return y.count * x.count; }
};

// Calls body(row, column, count) on each vector of a block. `count` is a constant but at the rows' ends.
template <int lanes, class Body>
FASTPS_INLINE void for_each_vector(int64_t rows, int64_t columns, Body&& body) {
  if (columns == lanes) {
    for (int64_t i = 0; i < rows; ++i) body(i, 0, lanes);
  } else if (columns == lanes / 2) {
    for (int64_t i = 0; i < rows; ++i) body(i, 0, lanes / 2);
  } else if (columns < lanes) {
    for (int64_t i = 0; i < rows; ++i) body(i, 0, columns);
  } else {
    for (int64_t i = 0; i < rows; ++i) {
      int64_t j = 0;
      for (; j + lanes <= columns; j += lanes) body(i, j, lanes);
      if (j < columns) body(i, j, columns - j);
    }
  }
}

// A block of one channel.
template <class T>
struct Plane {
  T* data;
  int64_t row_stride, column_stride = 1;

  FASTPS_INLINE auto load(int64_t i, int64_t j, int64_t count) const {
    return FASTPS_ISA::load<std::remove_const_t<T>>(data + i * row_stride + j * column_stride, count,
                                                    column_stride);
  }
};

// Calls body with `plane`, in a copy of its own for contiguous rows, where the compiler then drops the
// stride.
template <class T, class Body>
FASTPS_INLINE void with_known_stride(Plane<T> plane, Body&& body) {
  plane.column_stride == 1 ? body(Plane<T>{plane.data, plane.row_stride, 1}) : body(plane);
}

// An odd number of cache lines keeps the rows of a buffer out of each other's cache sets. There is room for a
// whole vector at any column.
template <class R>
int64_t pitch_for(int64_t width) {
  return ((ceil_div(width * sizeof(R), 64) + 1) | 1) * 64 / sizeof(R);
}

// A contiguous (tile height, tile width) window, or null for None.
template <class R>
const R* window_data(const Tensor& window, const Grid& grid) {
  require(!window || (window.ndim == 2 && window.shape[0] == grid.y.tile && window.shape[1] == grid.x.tile &&
                      (grid.y.tile == 1 || window.stride[0] == grid.x.tile) &&
                      (grid.x.tile == 1 || window.stride[1] == 1)),
          "expected a contiguous window of the tiles' size");
  return window.data<const R>();
}

// The sum of the windows that cover each pixel, or infinity where that is zero, so that dividing by it gives
// zero. It repeats with the stride between the first and the last row of tiles, so only those rows are held.
template <class R>
class TotalWeights {
 public:
  TotalWeights(const R* window, const Grid& grid)
      : y_(grid.y),
        rows_(window ? std::min(y_.size, 2 * y_.tile) : 0),
        pitch_(pitch_for<R>(grid.x.size)),
        totals_(rows_ * pitch_),
        offsets_(window ? y_.size : 0) {
    if (!window) return;
    for (int64_t y = 0; y < y_.size; ++y) {
      const bool last = y >= y_.size - (rows_ - y_.tile);
      offsets_[y] = y < y_.tile ? y * pitch_
                    : last      ? (y - y_.size + rows_) * pitch_
                                : offsets_[y - y_.stride];
    }
    parallel_for(rows_, pitch_ * y_.tile / y_.stride, [&](int64_t begin, int64_t end) {
      for (int64_t r = begin; r < end; r += kRowsAtOnce)
        sum_rows(r, std::min(kRowsAtOnce, end - r), window, grid.x);
    });
  }

  const R* row(int64_t y) const { return &totals_[offsets_[y]]; }

 private:
  // Enough that a store has left the queue before the next tile's overlapping load.
  static constexpr int64_t kRowsAtOnce = 32;

  void sum_rows(int64_t first, int64_t count, const R* window, const Axis x) {
    // Every column of tiles has the same windows above and below each other, so sum those first.
    const int64_t width = round_up(x.tile, kLanes<R>), pitch = pitch_;
    const Scratch<R> scratch(count * width);
    R *column = scratch.data(), *totals = &totals_[first * pitch];
    std::fill_n(column, count * width, R(0));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t y = first + i < y_.tile ? first + i : first + i + y_.size - rows_;
      for (int64_t t = y_.first_covering(y); t < y_.count && y_.start(t) <= y; ++t)
        for (int64_t j = 0; j < x.tile; ++j) column[i * width + j] += window[(y - y_.start(t)) * x.tile + j];
    }

    std::fill_n(totals, count * pitch, R(0));
    for (int64_t t = 0; t < x.count; ++t)
      for_each_vector<kLanes<R>>(count, width, [=](int64_t i, int64_t j, int64_t) FASTPS_LAMBDA {
        R* total = totals + i * pitch + x.start(t) + j;
        store(total, load(total) + load(column + i * width + j));
      });
    for (int64_t k = 0; k < count * pitch; ++k) totals[k] = totals[k] == 0 ? R(__builtin_inf()) : totals[k];
  }

  Axis y_;
  int64_t rows_, pitch_;
  Scratch<R> totals_;
  Scratch<int64_t> offsets_;
};

}  // namespace fastps::FASTPS_ISA
