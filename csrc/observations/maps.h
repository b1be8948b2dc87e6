// Moves one vector of pixels' maps between a tensor, where cells are adjacent, and a grid, where pixels are.
#pragma once

#include <utility>

#include "planes.h"
#include "rig.h"

namespace fastps::FASTPS_ISA::observations {

// Exchanges the lanes of `a` whose index has `bit` set with the lanes of `b` whose index has it clear.
template <int bit, class R, int... lane>
FASTPS_INLINE void exchange(Vec<R>& a, Vec<R>& b, std::integer_sequence<int, lane...>) {
  constexpr int n = kLanes<R>;
#ifdef __clang__
  const Vec<R> low = __builtin_shufflevector(a, b, (lane & bit ? n + lane - bit : lane)...);
  b = __builtin_shufflevector(a, b, (lane & bit ? n + lane : lane + bit)...);
#else
  const Vec<R> low = __builtin_shuffle(a, b, Ints<R>{(lane & bit ? n + lane - bit : lane)...});
  b = __builtin_shuffle(a, b, Ints<R>{(lane & bit ? n + lane : lane + bit)...});
#endif
  a = low;
}

template <class R, int bit = kLanes<R> / 2>
FASTPS_INLINE void transpose(Vec<R>* square) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes<R>; ++i) {
    if (!(i & bit))
      exchange<bit, R>(square[i], square[i + bit], std::make_integer_sequence<int, kLanes<R>>{});
  }
  if constexpr (bit > 1) transpose<R, bit / 2>(square);
}

// Either layout, as (B, C, H, W, row, column). It is moved in tiles: a cache line of cells from each lane.
template <class T>
class Maps {
  using R = Real<T>;
  static constexpr int kPixels = kLanes<T>, kTile = 64 / sizeof(T);

 public:
  Maps(const Tensor& maps, const Tensor& images, const Options& options)
      : data_(maps.data<T>()),
        size_(options.size),
        width_(images.shape[4]),
        batch_(maps.stride[0] * (options.mosaic ? 1 : images.shape[3] * width_)),
        channel_(maps.stride[1]),
        y_(options.mosaic ? size_ * maps.stride[2] : width_ * maps.stride[0]),
        x_(options.mosaic ? size_ * maps.stride[3] : maps.stride[0]),
        row_(maps.stride[2]),
        column_(maps.stride[3]),
        run_(row_ == size_ * column_ ? size_ * size_ : size_),
        tiles_per_run_(ceil_div(run_, kTile)),
        tile_count_(size_ * size_ / run_ * tiles_per_run_),
        streaming_(should_stream<T>(maps, run_)),
        used_(tile_count_),
        lit_(size_ * size_) {
    std::fill_n(used_.data(), tile_count_, true);
  }

  // Says that all other cells are empty, which spares their tiles.
  void use_only(const int32_t* cells, int64_t count) {
    std::fill_n(used_.data(), tile_count_, false);
    std::fill_n(lit_.data(), size_ * size_, false);
    const int32_t run = run_;
    for (const int32_t* cell = cells; cell < cells + count; ++cell) {
      if (*cell < size_ * size_)
        lit_[*cell] = used_[*cell / run * tiles_per_run_ + *cell % run / kTile] = true;
    }
  }

  // Turns to the block's vector `group`. Lanes past the block's end repeat its last pixel.
  void seek(const Block& block, int64_t group) {
    const int64_t first = block.first + group * kPixels;
    lanes_ = std::min<int64_t>(kPixels, block.first + block.count - first);
    int64_t y = first / width_, x = first % width_;
    for (int i = 0; i < kPixels; ++i) {
      origins_[i] = data_ + block.batch * batch_ + y * y_ + x * x_;
      if (i + 1 < lanes_ && ++x == width_) x = 0, ++y;
    }
  }

  // Leaves the grid's cells zero.
  void write(int64_t channel, Vec<R>* grid) const {
    const int lanes = lanes_;
    const bool streaming = streaming_;
    const int64_t ahead = kPixels * x_;
    for_each_tile(channel, [&](bool used, int64_t cell, int64_t offset, int64_t count) {
      const auto put = [&](auto part) __attribute__((always_inline)) {
#pragma GCC unroll 16
        for (int i = 0; i < kPixels; ++i) {
          if (i == lanes) break;
          T* target = origins_[i] + offset;
#pragma GCC unroll 8
          for (int j = 0; j < kTile; j += kPixels) {
            if (streaming) {
              stream(target + j, part(i + j));
            } else if (j < count) {
              prefetch(target + j, ahead);
              store(target + j, part(i + j), count - j);
            }
          }
        }
      };
      if (!used) return put([](int) { return Vec<R>{}; });
      Vec<R> tile[kTile];
#pragma GCC unroll 32
      for (int j = 0; j < kTile; ++j) {
        tile[j] = grid[cell + j];
        if (j < count) grid[cell + j] = Vec<R>{};
      }
#pragma GCC unroll 8
      for (int j = 0; j < kTile; j += kPixels) transpose<R>(tile + j);
      put([&](int i) { return tile[i]; });
    });
  }

  // Reads the cells in use.
  void read(int64_t channel, Vec<R>* grid) const {
    const int64_t ahead = kPixels * x_;  // the next vector's maps
    for_each_tile(channel, [&](bool used, int64_t cell, int64_t offset, int64_t count) {
      if (!used) return;
      if (column_ != 1) {
        for (int j = 0; j < count; ++j) {
          if (lit_[cell + j]) grid[cell + j] = gather([&](int) { return offset + j * column_; });
        }
        return;
      }
      for (int j = 0; j < count; j += kPixels) {
        Vec<R> square[kPixels];
#pragma GCC unroll 16
        for (int i = 0; i < kPixels; ++i) {
          if (j == 0) prefetch(origins_[i] + offset, ahead);
          square[i] = load(origins_[i] + offset + j, count - j);
        }
        transpose<R>(square);
#pragma GCC unroll 16
        for (int i = 0; i < kPixels; ++i) grid[cell + j + i] = square[i];
      }
    });
  }

  // Reads a different cell in each lane.
  FASTPS_INLINE Vec<R> read(int64_t channel, Ints<R> cells) const {
    const Ints<R> lands = cells < int32_t(size_ * size_);
    cells &= lands;
    const Ints<R> rows = convert<Ints<R>>((convert<Vec<R>>(cells) + R(0.5)) / R(size_));
    const Ints<R> columns = cells - rows * int32_t(size_);
    const Vec<R> values =
        gather([&](int i) { return channel * channel_ + rows[i] * row_ + columns[i] * column_; });
    return lands ? values : Vec<R>{};
  }

 private:
  template <class Offset>
  FASTPS_INLINE Vec<R> gather(Offset&& offset) const {
    T lanes[kPixels];
    for (int i = 0; i < kPixels; ++i) {
      const T* source = origins_[i] + offset(i);
      prefetch(source, kPixels * x_);
      lanes[i] = *source;
    }
    return load(lanes);
  }

  template <class Body>
  FASTPS_INLINE void for_each_tile(int64_t channel, Body&& body) const {
    const bool* used = used_.data();
    for (int64_t cell = 0, offset = channel * channel_; cell < size_ * size_; cell += run_, offset += row_) {
      for (int64_t i = 0; i < run_; i += kTile)
        body(*used++, cell + i, offset + i * column_, std::min<int64_t>(kTile, run_ - i));
    }
  }

  T* data_;
  int64_t size_, width_;
  int64_t batch_, channel_, y_, x_, row_, column_;  // strides
  int64_t run_;                                     // the evenly spaced cells: a row, or the whole map
  int64_t tiles_per_run_, tile_count_;
  bool streaming_;
  Scratch<bool> used_, lit_;  // by tile and by cell
  T* origins_[kPixels];
  int lanes_;
};

}  // namespace fastps::FASTPS_ISA::observations
