// Sums overlapping tiles. Threads own rows of the image and add the tiles in order, so the result does not
// depend on how many there are.
#include "registry.h"
#include "tiles/grid.h"

namespace fastps::FASTPS_ISA {
namespace {

// A band's sums should stay in the L2 cache while the tiles pass through it.
constexpr int64_t kBandBytes = 256 << 10;
constexpr int64_t kLeastBandRows = 16;

// The rows of a tile that lie in the rows [top, bottom) of the image.
struct Overlap {
  int64_t skipped, first, rows;

  Overlap(int64_t start, int64_t tile, int64_t top, int64_t bottom)
      : skipped(std::max<int64_t>(top - start, 0)),
        first(start + skipped),
        rows(std::min(start + tile, bottom) - first) {}
};

template <class R>
Plane<const R> window_rows(const R* window, int64_t skipped, int64_t width) {
  return {window ? window + skipped * width : nullptr, width};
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

  // An odd number of cache lines keeps the rows of a band out of each other's cache sets.
  const int64_t pitch = (ceil_div(width * sizeof(R), 64) | 1) * 64 / sizeof(R);
  const int64_t budget_rows = std::max<int64_t>(kBandBytes / (pitch * sizeof(R)), kLeastBandRows);
  const int64_t group = std::min(channels, budget_rows / kLeastBandRows), groups = ceil_div(channels, group);
  const int64_t band_rows = std::min(height, budget_rows / group / 8 * 8);

  const auto stitch_band = [&](R* sums, int64_t b, int64_t c0, int64_t top, int64_t bottom) {
    const int64_t depth = std::min(group, channels - c0), rows = bottom - top;
    std::fill_n(sums, depth * rows * pitch, R(0));
    for (int64_t ty = grid.y.first_covering(top); ty < grid.y.count && grid.y.start(ty) < bottom; ++ty) {
      const Overlap part(grid.y.start(ty), grid.y.tile, top, bottom);
      const T* tile = source + b * tiles.stride[0] + ty * grid.x.count * tiles.stride[1] +
                      c0 * tiles.stride[2] + part.skipped * tiles.stride[3];
      for (int64_t tx = 0; tx < grid.x.count; ++tx, tile += tiles.stride[1])
        for (int64_t c = 0; c < depth; ++c)
          accumulate<T>(sums + (c * rows + part.first - top) * pitch + grid.x.start(tx), pitch,
                        {tile + c * tiles.stride[2], tiles.stride[3], tiles.stride[4]},
                        window_rows(weights, part.skipped, grid.x.tile), part.rows, grid.x.tile);
    }
    for (int64_t c = 0; c < depth; ++c)
      for (int64_t y = top; y < bottom; ++y) {
        const R *sum = sums + (c * rows + y - top) * pitch, *total = weights ? totals.row(y) : nullptr;
        T* row = target + ((b * channels + c0 + c) * height + y) * width;
        for_each_vector<kLanes<T>>(
            1, width, [=](int64_t, int64_t j, int64_t n) __attribute__((always_inline)) {
              const Vec<T> value = total ? load(sum + j) / load(total + j, n) : load(sum + j);
              streaming ? stream(row + j, value) : store(row + j, value, n);
            });
      }
  };

  const int64_t lines = image.shape[0] * groups * height;
  parallel_for(lines, tiles.numel() / lines, [&](int64_t begin, int64_t end) {
    const Scratch<R> sums(group * band_rows * pitch);
    while (begin < end) {
      const int64_t plane = begin / height, top = begin % height;
      const int64_t rows = std::min({band_rows - top % band_rows, height - top, end - begin});
      stitch_band(sums.data(), plane / groups, plane % groups * group, top, top + rows);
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
    parallel_for(lines, tiles.numel() / lines, [&](int64_t begin, int64_t end) {
      for (int64_t row = first_row; row <= last_row; ++row) {
        const Overlap part(start_of(row), grid.y.tile, top + begin, top + end);
        if (part.rows <= 0) continue;
        const int64_t b = row / grid.y.count, origin = row * grid.x.count;
        const Plane<const R> weight = window_rows(weights, part.skipped, grid.x.tile);
        for (int64_t n = std::max(first, origin); n <= last && n < origin + grid.x.count; ++n) {
          if (slot[n] < 0) continue;
          const int64_t corner = (part.first - b * height) * width + grid.x.start(n - origin);
          const T* tile = source + (slot[n] - slot[first]) * tiles.stride[0] + part.skipped * tiles.stride[2];
          for (int64_t c = 0; c < channels; ++c)
            accumulate<T>(all_sums + (b * channels + c) * height * width + corner, width,
                          {tile + c * tiles.stride[1], tiles.stride[2], tiles.stride[3]}, weight, part.rows,
                          grid.x.tile);
          accumulate<R>(all_totals + b * height * width + corner, width, weight, {}, part.rows, grid.x.tile);
        }
      }
    });
  });
}

}  // namespace

FASTPS_KERNEL(stitch_tiles);
FASTPS_KERNEL(add_tiles);

}  // namespace fastps::FASTPS_ISA
