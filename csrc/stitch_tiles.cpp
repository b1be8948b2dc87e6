// Sums overlapping tiles. Threads own rows of the image and add the tiles in order, so the result does not
// depend on how many there are.
#include "registry.h"
#include "tiles/grid.h"

namespace fastps::FASTPS_ISA {
namespace {

// The sums under a row of tiles should stay in the L2 cache while the tiles pass through it.
constexpr int64_t kBandBytes = 384 << 10;
constexpr int64_t kLeastBandRows = 16;
constexpr int64_t kPrefetchBytes = 4096;

// The rows of a tile that lie in the rows [top, bottom) of the image.
struct Overlap {
  int64_t skipped, first, rows;

  Overlap(int64_t start, int64_t tile, int64_t top, int64_t bottom)
      : skipped(std::max<int64_t>(top - start, 0)),
        first(start + skipped),
        rows(std::min(start + tile, bottom) - first) {}
};

// sums += window * tile, where a null window is all ones. `ahead` elements on lies a tile to prefetch. With
// `padded`, the sums have room for whole vectors.
template <bool padded, class T>
FASTPS_INLINE void accumulate(Real<T>* sums, int64_t pitch, Plane<const T> strided_tile,
                              const Real<T>* window, int64_t rows, int64_t columns, int64_t ahead) {
  const auto add = [=](Plane<const T> tile, auto weighted) FASTPS_LAMBDA {
    for_each_vector<kLanes<T>>(rows, columns, [=](int64_t i, int64_t j, int64_t n) FASTPS_LAMBDA {
      __builtin_prefetch(tile.data + ahead + i * tile.row_stride + j);
      Vec<T> value = tile.load(i, j, n);
      if constexpr (weighted) value *= load(window + i * columns + j, n);
      const int64_t lanes = padded ? kLanes<T> : n;
      store(sums + i * pitch + j, load(sums + i * pitch + j, lanes) + value, lanes);
    });
  };
  with_known_stride(strided_tile, [=](Plane<const T> tile) FASTPS_LAMBDA {
    window ? add(tile, std::true_type{}) : add(tile, std::false_type{});
  });
}

template <class T>
void stitch(const Tensor& image, const Tensor& tiles, const Tensor& window, const Grid& grid) {
  using R = Real<T>;
  const R* weights = window_data<R>(window, grid);
  const TotalWeights<R> totals(weights, grid);
  const T* source = tiles.data<const T>();
  T* target = image.data<T>();
  const int64_t channels = image.shape[1], height = grid.y.size, width = grid.x.size;
  const bool streaming = image.numel() * image.itemsize > kStreamBytes && width % kLanes<T> == 0;

  // The band holds whole tiles of a few channels or, if they are too high, a strip of one channel.
  const int64_t pitch = pitch_for<R>(width);
  const int64_t room = std::max<int64_t>(kBandBytes / (pitch * sizeof(R)), kLeastBandRows);
  const int64_t band_rows = std::min(room, grid.y.tile), strip = room < grid.y.tile ? room : height;
  const bool channels_last = tiles.stride[2] < tiles.stride[4];
  const int64_t planes =
      channels_last ? channels : ceil_div(kPrefetchBytes, band_rows * grid.x.tile * sizeof(T));
  const int64_t group = std::min({channels, room / band_rows, planes}), groups = ceil_div(channels, group);
  const int64_t ahead = ceil_div(planes, group) * tiles.stride[1];

  const auto write_row = [&](T* row, const R* sums, const R* total) {
    for_each_vector<kLanes<T>>(1, width, [=](int64_t, int64_t j, int64_t n) FASTPS_LAMBDA {
      const Vec<T> value = total ? load(sums + j) / load(total + j) : load(sums + j);
      streaming ? stream(row + j, value) : store(row + j, value, n);
    });
  };

  // The band slides down the strip with the rows of tiles, which are read in the order they lie in.
  const auto stitch_strip = [&](R* band, int64_t b, int64_t c0, int64_t top, int64_t bottom) {
    const int64_t depth = std::min(group, channels - c0);
    std::fill_n(band, depth * band_rows * pitch, R(0));
    for (int64_t ty = grid.y.first_covering(top); ty < grid.y.count && grid.y.start(ty) < bottom; ++ty) {
      const Overlap part(grid.y.start(ty), grid.y.tile, top, bottom);
      const R* weight = weights ? weights + part.skipped * grid.x.tile : nullptr;
      const T* tile = source + b * tiles.stride[0] + ty * grid.x.count * tiles.stride[1] +
                      c0 * tiles.stride[2] + part.skipped * tiles.stride[3];
      for (int64_t tx = 0; tx < grid.x.count; ++tx, tile += tiles.stride[1])
        for (int64_t c = 0; c < depth; ++c)
          accumulate<true, T>(band + c * band_rows * pitch + grid.x.start(tx), pitch,
                              {tile + c * tiles.stride[2], tiles.stride[3], tiles.stride[4]}, weight,
                              part.rows, grid.x.tile, ahead);

      const int64_t next = ty + 1 < grid.y.count ? std::min(grid.y.start(ty + 1), bottom) : bottom;
      const int64_t finished = next - part.first, kept = part.rows - finished;
      for (int64_t c = 0; c < depth && finished > 0; ++c) {
        R* sums = band + c * band_rows * pitch;
        for (int64_t y = part.first; y < next; ++y)
          write_row(target + ((b * channels + c0 + c) * height + y) * width, sums + (y - part.first) * pitch,
                    weights ? totals.row(y) : nullptr);
        if (next == bottom) continue;
        std::copy_n(sums + finished * pitch, kept * pitch, sums);
        std::fill_n(sums + kept * pitch, finished * pitch, R(0));
      }
    }
  };

  const int64_t lines = image.shape[0] * groups * height;
  parallel_for(lines, tiles.numel() / lines, [&](int64_t begin, int64_t end) {
    const Scratch<R> band(group * band_rows * pitch);
    while (begin < end) {
      const int64_t plane = begin / height, top = begin % height;
      const int64_t rows = std::min({strip, height - top, end - begin});
      stitch_strip(band.data(), plane / groups, plane % groups * group, top, top + rows);
      begin += rows;
    }
    finish_streams();
  });
}

void stitch_tiles(const Tensor& image, const Tensor& tiles, const Tensor& window, int64_t height,
                  int64_t width, int64_t stride_y, int64_t stride_x) {
  const Grid grid{{height, tiles.shape[3], stride_y}, {width, tiles.shape[4], stride_x}};
  require(tiles.ndim == 5 && tiles.shape[1] == grid.count(), "expected one tile per place in the grid");
  dispatch(tiles, [&]<class T>() { stitch<T>(image, tiles, window, grid); });
}

// Adds window * tile to `sums` (B, C, H, W) and the window to `totals` (B, 1, H, W). The tiles are those with
// numbers from `first` to `last` whose entry in `slots` is not negative.
void add_tiles(const Tensor& sums, const Tensor& totals, const Tensor& tiles, const Tensor& window,
               const Tensor& slots, int64_t first, int64_t last, int64_t stride_y, int64_t stride_x) {
  const int64_t channels = sums.shape[1], height = sums.shape[2], width = sums.shape[3];
  const Grid grid{{height, tiles.shape[2], stride_y}, {width, tiles.shape[3], stride_x}};
  const int64_t* slot = slots.data<const int64_t>();
  require(0 <= first && first <= last && last < slots.numel() &&
              slots.numel() == sums.shape[0] * grid.count() &&
              slot[last] - slot[first] + 1 == tiles.shape[0] && tiles.shape[1] == channels,
          "expected one tile per slot");
  // Rows are counted through the batch.
  const auto start_of = [&](int64_t tile_row) {
    return tile_row / grid.y.count * height + grid.y.start(tile_row % grid.y.count);
  };
  const int64_t first_row = first / grid.x.count, last_row = last / grid.x.count;
  const int64_t top = start_of(first_row), lines = start_of(last_row) + grid.y.tile - top;

  dispatch(tiles, [&]<class T>() {
    using R = Real<T>;
    const R* weights = window_data<R>(window, grid);
    R *all_sums = sums.data<R>(), *all_totals = totals.data<R>();
    const T* source = tiles.data<const T>();
    const auto add_strip = [&](int64_t row, Overlap part) {
      const int64_t b = row / grid.y.count, origin = row * grid.x.count,
                    line = (part.first - b * height) * width;
      const int64_t begin = std::max(first, origin), end = std::min(last + 1, origin + grid.x.count);
      const R* weight = weights + part.skipped * grid.x.tile;
      for (int64_t c = 0; c < channels; ++c)
        for (int64_t n = begin; n < end; ++n) {
          if (slot[n] < 0) continue;
          const T* tile = source + (slot[n] - slot[first]) * tiles.stride[0] + c * tiles.stride[1] +
                          part.skipped * tiles.stride[2];
          accumulate<false, T>(
              all_sums + (b * channels + c) * height * width + line + grid.x.start(n - origin), width,
              {tile, tiles.stride[2], tiles.stride[3]}, weight, part.rows, grid.x.tile, tiles.stride[0]);
        }
      for (int64_t n = begin; n < end; ++n)
        if (slot[n] >= 0)
          accumulate<false, R>(all_totals + b * height * width + line + grid.x.start(n - origin), width,
                               {weight, grid.x.tile}, nullptr, part.rows, grid.x.tile, 0);
    };
    // An image's rows can all fall in one cache set, so no more are open at once than a set has ways.
    constexpr int64_t kOpenRows = 8;
    parallel_for(lines, tiles.numel() / lines, [&](int64_t begin, int64_t end) {
      for (int64_t row = first_row; row <= last_row; ++row) {
        const int64_t start = start_of(row), bottom = std::min(start + grid.y.tile, top + end);
        for (int64_t y = std::max(start, top + begin); y < bottom; y += kOpenRows)
          add_strip(row, Overlap(start, grid.y.tile, y, std::min(y + kOpenRows, bottom)));
      }
    });
  });
}

}  // namespace

FASTPS_KERNEL(stitch_tiles);
FASTPS_KERNEL(add_tiles);

}  // namespace fastps::FASTPS_ISA
