// Blocks of pixels, copied between a (B, K, C, H, W) tensor and working memory.
//
// A pixel's values lie in K * C planes, far more streams than a prefetcher follows. Copying a long run of
// each in turn keeps memory busy, and leaves the kernels with one dtype and one layout.
#pragma once

#include "../parallel.h"
#include "../simd.h"

namespace fastps::FASTPS_ISA::observations {

// Fetches into the second-level cache. The address may lie outside any buffer.
template <class T>
FASTPS_INLINE void prefetch(const T* base, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset * sizeof(T)), 0,
                     2);
}

// Whether an output, written in runs of `run` elements, outgrows the cache and consists of whole lines.
template <class T>
bool should_stream(const Tensor& output, int64_t run) {
  return run * sizeof(T) % 64 == 0 && output.numel() * sizeof(T) > (16 << 20);
}

// Consecutive pixels of one batch item, in row-major order.
struct Block {
  int64_t batch, first, count;
};

// Depends on the shape alone, so that sums over a block are the same at any thread count.
struct Blocks {
  explicit Blocks(const Tensor& images)
      : pixels(images.shape[3] * images.shape[4]),
        length(std::clamp<int64_t>((1 << 17) / (images.shape[1] * images.shape[2] + 1) / 64 * 64, 64, 256)),
        per_item(ceil_div(pixels, length)),
        count(images.shape[0] * per_item) {}

  Block operator[](int64_t index) const {
    const int64_t first = index % per_item * length;
    return {index / per_item, first, std::min(length, pixels - first)};
  }

  int64_t pixels, length, per_item, count;
};

// A block's values, as planes of vectors that lie `pitch` apart.
template <class R>
class Planes {
 public:
  // The spare vector takes a row's overhang, and keeps planes out of each other's cache sets.
  Planes(int64_t planes, const Blocks& blocks)
      : pitch(ceil_div(std::min(blocks.length, blocks.pixels), kLanes<R>) + 1), vectors_(planes * pitch) {}

  Vec<R>& operator()(int64_t plane, int64_t group) const { return vectors_[plane * pitch + group]; }

  // Reads the first `channels` channels. Lanes past the block's end are zero.
  template <class T>
  void read(const Tensor& tensor, const Block& block, int64_t channels) {
    const int64_t* stride = tensor.stride;
    const bool flat = stride[3] == tensor.shape[4] * stride[4];
    const int64_t width = tensor.shape[4] * (flat ? tensor.shape[3] : 1), step = stride[4];
    const int64_t ahead = stride[1] * (channels == 1 ? 8 : 4);
    const T* item = tensor.data<const T>() + block.batch * stride[0];
    for (int64_t done = 0, count; done < block.count; done += count) {
      const int64_t row = (block.first + done) / width, column = (block.first + done) % width;
      count = std::min(block.count - done, width - column);
      for (int64_t k = 0; k < tensor.shape[1]; ++k) {
        for (int64_t c = 0; c < channels; ++c) {
          const T* source = item + k * stride[1] + c * stride[2] + row * stride[3] + column * step;
          R* target = plane(k * tensor.shape[2] + c) + done;
          store(target + count, Vec<R>{});
          for (int64_t i = 0; i < count; i += kLanes<R>) {
            prefetch(source + i * step, ahead);
            store(target + i, load(source + i * step, count - i, step));
          }
        }
      }
    }
  }

  // The tensor is contiguous.
  template <class T>
  void write(const Tensor& tensor, const Block& block) const {
    const int64_t planes = tensor.shape[1] * tensor.shape[2], pixels = tensor.shape[3] * tensor.shape[4];
    const bool streaming = should_stream<T>(tensor, pixels);
    T* target = tensor.data<T>() + block.batch * planes * pixels + block.first;
    for (int64_t p = 0; p < planes; ++p, target += pixels) {
      for (int64_t i = 0; i < block.count; i += kLanes<R>) {
        const Vec<R> v = load(plane(p) + i);
        streaming ? stream(target + i, v) : store(target + i, v, block.count - i);
      }
    }
  }

  const int64_t pitch;

 private:
  R* plane(int64_t index) const { return reinterpret_cast<R*>(&vectors_[index * pitch]); }

  Scratch<Vec<R>> vectors_;
};

}  // namespace fastps::FASTPS_ISA::observations
