// Runs of pixels in (B, C, H, W) tensors.
#pragma once

#include "../parallel.h"
#include "../simd.h"

namespace fastps::FASTPS_ISA::sh {

// The kernels work on one channel of this many pixels at a time, which keeps the normals in the L1 cache.
inline constexpr int64_t kSpanPixels = 1024;

// Pixels that follow each other in row-major order.
struct Span {
  int64_t image, first, count;
};

// The loops are too long for the processor to see its next loads coming.
template <class T>
FASTPS_INLINE void prefetch(const T* address) {
  __builtin_prefetch(address);
}

#define FASTPS_INLINE_LAMBDA __attribute__((always_inline))

// Calls body(offset, count) for each vector of a run. In all calls but the last, `count` is a constant.
template <class T, class Body>
FASTPS_INLINE void for_each_vector(int64_t count, Body&& body) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) body(i, int64_t{kLanes<T>});
  if (i < count) body(i, (count - i) % kLanes<T>);
}

// Hands out a tensor's spans as plain arrays: in place if its strides allow, otherwise copied into a slot.
template <class T>
class Reader {
 public:
  Reader(const Tensor& tensor, int slots)
      : tensor_(tensor),
        data_(tensor.data<const T>()),
        dense_rows_(!tensor || tensor.stride[3] == 1),
        dense_(!tensor || (dense_rows_ && tensor.stride[2] == tensor.shape[3])),
        copies_(dense_ ? 0 : slots * kSpanPixels) {}

  // Null for an absent tensor.
  const T* operator()(const Span& span, int64_t channel, int slot = 0) const {
    if (!data_) return nullptr;
    const T* plane = data_ + span.image * tensor_.stride[0] + channel * tensor_.stride[1];
    return dense_ ? plane + span.first : read_strided(plane, span, copies_.data() + slot * kSpanPixels);
  }

 private:
  __attribute__((noinline)) const T* read_strided(const T* plane, const Span& span, T* copy) const {
    const int64_t width = tensor_.shape[3], step = tensor_.stride[3];
    int64_t y = span.first / width, x = span.first % width;
    if (dense_rows_ && x + span.count <= width) return plane + y * tensor_.stride[2] + x;
    for (int64_t done = 0; done < span.count; ++y, x = 0) {
      const T* source = plane + y * tensor_.stride[2] + x * step;
      const int64_t count = std::min(width - x, span.count - done);
      if (step == 0) {
        std::fill_n(copy + done, count, *source);
      } else if (step == 3) {  // channels-last; a constant step vectorises
        for (int64_t i = 0; i < count; ++i) copy[done + i] = source[i * 3];
      } else {
        for (int64_t i = 0; i < count; ++i) copy[done + i] = source[i * step];
      }
      done += count;
    }
    return copy;
  }

  const Tensor& tensor_;
  const T* data_;
  bool dense_rows_, dense_;
  Scratch<T> copies_;
};

}  // namespace fastps::FASTPS_ISA::sh
