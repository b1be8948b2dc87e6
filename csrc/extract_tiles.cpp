// Cuts an image into tiles. The tiles are written in order, one after another.
#include "registry.h"
#include "tiles/grid.h"

namespace fastps::FASTPS_ISA {
namespace {

// Calls body(slot, image, y, x) for the tiles that `numbers` lists, or for all of them if it is null.
template <class Body>
void for_each_tile(const Grid& grid, const int64_t* numbers, int64_t count, int64_t channels, Body&& body) {
  parallel_for(count, channels * grid.y.tile * grid.x.tile, [&](int64_t begin, int64_t end) {
    for (int64_t slot = begin; slot < end; ++slot) {
      const int64_t number = numbers ? numbers[slot] : slot, row = number / grid.x.count;
      body(slot, row / grid.y.count, grid.y.start(row % grid.y.count), grid.x.start(number % grid.x.count));
    }
    finish_streams();
  });
}

template <int bytes>
struct Element {
  char data[bytes];
};

template <class E>
FASTPS_INLINE void copy_plane(E* target, Plane<const E> source, int64_t rows, int64_t columns,
                              bool streaming) {
  constexpr int lanes = kVectorBytes / sizeof(E);
  const int64_t ahead = columns + lanes;
  if (source.column_stride == 1) {
    for_each_vector<lanes>(rows, columns, [=](int64_t i, int64_t j, int64_t n) FASTPS_LAMBDA {
      const E* from = source.data + i * source.row_stride + j;
      E* to = target + i * columns + j;
      __builtin_prefetch(from + ahead);
      streaming ? stream((float*)to, load((const float*)from)) : copy_bytes(to, from, n * sizeof(E));
    });
  } else if constexpr (sizeof(E) == sizeof(float)) {
    const Plane<const float> floats{(const float*)source.data, source.row_stride, source.column_stride};
    for_each_vector<lanes>(rows, columns, [=](int64_t i, int64_t j, int64_t n) FASTPS_LAMBDA {
      float* to = (float*)(target + i * columns + j);
      streaming ? stream(to, floats.load(i, j, n)) : store(to, floats.load(i, j, n), n);
    });
  } else {
    for (int64_t i = 0; i < rows; ++i)
      for (int64_t j = 0; j < columns; ++j)
        target[i * columns + j] = source.data[i * source.row_stride + j * source.column_stride];
  }
}

// `image` is (B, C, H, W) or (B, K, C, H, W).
template <class E>
void copy_tiles(const Tensor& tiles, const Tensor& image, const Grid& grid, const int64_t* numbers,
                int64_t count) {
  const int last = image.ndim - 1;
  const int64_t groups = image.ndim == 5 ? image.shape[1] : 1, channels = image.shape[last - 2];
  const int64_t area = grid.y.tile * grid.x.tile;
  const bool streaming =
      tiles.numel() * tiles.itemsize > kStreamBytes && grid.x.tile * sizeof(E) % kVectorBytes == 0;
  require(tiles.numel() == count * groups * channels * area, "expected room for every tile");
  for_each_tile(grid, numbers, count, groups * channels, [&](int64_t slot, int64_t b, int64_t y, int64_t x) {
    require(0 <= b && b < image.shape[0] && y >= 0 && x >= 0, "expected tile numbers inside the batch");
    const E* corner = static_cast<const E*>(image.address) + b * image.stride[0] +
                      y * image.stride[last - 1] + x * image.stride[last];
    E* target = static_cast<E*>(tiles.address) + slot * groups * channels * area;
    for (int64_t k = 0; k < groups; ++k)
      for (int64_t c = 0; c < channels; ++c, target += area)
        copy_plane<E>(target,
                      {corner + k * image.stride[1] + c * image.stride[last - 2], image.stride[last - 1],
                       image.stride[last]},
                      grid.y.tile, grid.x.tile, streaming);
  });
}

void copy_any_dtype(const Tensor& tiles, const Tensor& image, const Grid& grid, const int64_t* numbers,
                    int64_t count) {
  require(tiles.itemsize == image.itemsize, "expected tiles of the image's dtype");
  switch (image.itemsize) {
    case 1:
      return copy_tiles<Element<1>>(tiles, image, grid, numbers, count);
    case 2:
      return copy_tiles<Element<2>>(tiles, image, grid, numbers, count);
    case 4:
      return copy_tiles<Element<4>>(tiles, image, grid, numbers, count);
    case 8:
      return copy_tiles<Element<8>>(tiles, image, grid, numbers, count);
    default:
      require(false, "expected an image with elements of at most 8 bytes");
  }
}

// tile = image * window / total weight: the adjoint of the weighted mean.
template <class T>
void share_out(const Tensor& tiles, const Tensor& image, const Tensor& window, const Grid& grid) {
  const Real<T>* weights = window_data<Real<T>>(window, grid);
  const TotalWeights<Real<T>> all_totals(weights, grid);
  const int64_t channels = image.shape[1], rows = grid.y.tile, columns = grid.x.tile;
  const bool streaming = tiles.numel() * tiles.itemsize > kStreamBytes && columns % kLanes<T> == 0;
  const T* source = image.data<const T>();
  T* target = tiles.data<T>();
  for_each_tile(
      grid, nullptr, image.shape[0] * grid.count(), channels,
      [&](int64_t slot, int64_t b, int64_t y, int64_t x) {
        for (int64_t c = 0; c < channels; ++c) {
          const Plane<const T> pixels{
              source + b * image.stride[0] + c * image.stride[1] + y * image.stride[2] + x * image.stride[3],
              image.stride[2], image.stride[3]};
          T* tile = target + (slot * channels + c) * rows * columns;
          const auto* totals = &all_totals;
          with_known_stride(pixels, [=](Plane<const T> plane) FASTPS_LAMBDA {
            for_each_vector<kLanes<T>>(rows, columns, [=](int64_t i, int64_t j, int64_t n) FASTPS_LAMBDA {
              __builtin_prefetch(plane.data + i * plane.row_stride +
                                 (j + columns + kLanes<T>)*plane.column_stride);
              const Vec<T> share = load(weights + i * columns + j, n) / load(totals->row(y + i) + x + j);
              const Vec<T> value = plane.load(i, j, n) * share;
              streaming ? stream(tile + i * columns + j, value) : store(tile + i * columns + j, value, n);
            });
          });
        }
      });
}

void extract_tiles(const Tensor& tiles, const Tensor& image, const Tensor& window, int64_t tile_height,
                   int64_t tile_width, int64_t stride_y, int64_t stride_x) {
  const Grid grid{{image.shape[2], tile_height, stride_y}, {image.shape[3], tile_width, stride_x}};
  if (!window) return copy_any_dtype(tiles, image, grid, nullptr, image.shape[0] * grid.count());
  dispatch(image, [&]<class T>() { share_out<T>(tiles, image, window, grid); });
}

// Copies the tiles that `numbers` lists, counted in row-major order through the batch.
void take_tiles(const Tensor& tiles, const Tensor& image, const Tensor& numbers, int64_t stride_y,
                int64_t stride_x) {
  const int last = image.ndim - 1;
  const Grid grid{{image.shape[last - 1], tiles.shape[last - 1], stride_y},
                  {image.shape[last], tiles.shape[last], stride_x}};
  copy_any_dtype(tiles, image, grid, numbers.data<const int64_t>(), numbers.numel());
}

}  // namespace

FASTPS_KERNEL(extract_tiles);
FASTPS_KERNEL(take_tiles);

}  // namespace fastps::FASTPS_ISA
