// Stored frames, of any layout, read as planes of linear floats. See arrays/frames.py.
#pragma once

#include <algorithm>
#include <cstring>

#include "../vector_math.h"
#include "triples.h"

namespace fastps::FASTPS_ISA {

// One float vector's worth of elements, converted.
template <class T>
FASTPS_INLINE Floats load_floats(const T* source) {
  if constexpr (std::is_same_v<T, double>) {
    typename VectorOf<double, kWidth>::type doubles;
    std::memcpy(&doubles, source, sizeof(doubles));
    return __builtin_convertvector(doubles, Floats);
  } else if constexpr (std::is_same_v<T, uint16_t>) {
    detail::Shorts shorts;
    std::memcpy(&shorts, source, sizeof(shorts));
    return __builtin_convertvector((Ints<float>)detail::widen(shorts), Floats);
  } else if constexpr (std::is_same_v<T, uint8_t>) {
#if defined(__AVX512F__)
    const auto words = (Ints<float>)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i*)source));
#elif defined(__AVX2__)
    const auto words = (Ints<float>)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)source));
#else
    const Ints<float> words = {source[0], source[1], source[2], source[3]};
#endif
    return __builtin_convertvector(words, Floats);
  } else {
    return load(source);
  }
}

FASTPS_INLINE Floats finite_or_zero(Floats v) { return v - v == 0 ? v : 0; }

class FrameReader {
 public:
  // stored (K, H, W, C) with C 1 or 3. Without a table its values are already linear.
  explicit FrameReader(const Tensor& stored, const float* table = nullptr) : stored_(stored), table_(table) {
    require(stored.ndim == 4 && (channels() == 1 || channels() == 3), "expected (K, H, W, 1 or 3) frames");
    if (stored.dtype == Dtype::kUInt8) {
      choose<uint8_t>();
    } else if (stored.dtype == Dtype::kUInt16) {
      choose<uint16_t>();
    } else {
      dispatch(stored, [&]<class T>() { choose<T>(); });
    }
  }

  // scale (K, C) multiplies what is read; table may be None.
  FrameReader(const Tensor& stored, const Tensor& scale, const Tensor& table)
      : FrameReader(stored, table.data<float>()) {
    const int64_t levels = stored.dtype == Dtype::kUInt8 ? 1 << 8 : 1 << 16;
    require(!table || table.numel() == levels, "expected a table entry for each stored value");
    require(scale.numel() == count() * channels(), "expected one scale a frame and channel");
    scale_ = scale.data<float>();
  }

  int64_t count() const { return stored_.shape[0]; }
  int64_t height() const { return stored_.shape[1]; }
  int64_t width() const { return stored_.shape[2]; }
  int64_t channels() const { return stored_.shape[3]; }

  // Pixels [first, first + length) of a frame, counted row by row. Channel c goes to target + c * plane.
  void read(int64_t frame, int64_t first, int64_t length, float* target, int64_t plane) const {
    const int64_t* stride = stored_.stride;
    const bool rows_join = stride[1] == width() * stride[2];
    int64_t row = rows_join ? 0 : first / width(), column = first - row * width();
    for (int64_t done = 0; done < length; ++row, column = 0) {
      const int64_t run = rows_join ? length : std::min(length - done, width() - column);
      (this->*read_run_)(frame, frame * stride[0] + row * stride[1] + column * stride[2], run, target + done,
                         plane);
      done += run;
    }
  }

  // Scattered pixels of a frame, to (C, length).
  void gather(int64_t frame, const int64_t* rows, const int64_t* columns, int64_t length,
              float* target) const {
    (this->*gather_)(frame, rows, columns, length, target);
  }

 private:
  static constexpr int kPrefetchPixels = 256;

  template <class T>
  void choose() {
    gather_ = &FrameReader::gather_as<T>;
    read_run_ = channels() == 1 ? &FrameReader::read_run<T, 1, false> : &FrameReader::read_run<T, 3, false>;
    if constexpr (std::is_integral_v<T>) {
      if (table_)
        read_run_ = channels() == 1 ? &FrameReader::read_run<T, 1, true> : &FrameReader::read_run<T, 3, true>;
    }
  }

  template <class T, int C, bool kLookUp>
  void read_run(int64_t frame, int64_t offset, int64_t length, float* target, int64_t plane) const {
    const int64_t pixel_step = stored_.stride[2], channel_step = stored_.stride[3];
    const bool packed = pixel_step == C && (C == 1 || channel_step == 1), planar = pixel_step == 1;
    const T* source = stored_.data<const T>() + offset;
    const float* table = table_;
    float scale[C];
    for (int c = 0; c < C; ++c) scale[c] = scale_ ? scale_[frame * C + c] : 1;

    const auto linear = [&](const T* elements) __attribute__((always_inline)) {
      if constexpr (kLookUp) {
        Floats v;
        for (int i = 0; i < kWidth; ++i) v[i] = table[elements[i]];
        return v;
      } else {
        return load_floats(elements);
      }
    };
    for (int64_t x = 0; x < length; x += kWidth, source += kWidth * pixel_step) {
      const int64_t rest = length - x;
      Floats v[C];
      if (rest >= kWidth && packed) {
        // Many frames are read in turn, a short run of each, which is more streams than hardware follows.
        for (size_t line = 0; line < C * kWidth * sizeof(T); line += 64)
          __builtin_prefetch(reinterpret_cast<const char*>(source + kPrefetchPixels * C) + line);
        for (int c = 0; c < C; ++c) v[c] = linear(source + c * kWidth);
        if constexpr (C == 3) deinterleave(v);
      } else if (rest >= kWidth && planar) {
        for (int c = 0; c < C; ++c) v[c] = linear(source + c * channel_step);
      } else {
        T lanes[C][kWidth] = {};
        const auto collect = [&](int count) FASTPS_LAMBDA {
          for (int c = 0; c < C; ++c)
            for (int i = 0; i < count; ++i) lanes[c][i] = source[i * pixel_step + c * channel_step];
        };
        rest >= kWidth ? collect(kWidth) : collect(rest);  // a known count is collected in registers
        for (int c = 0; c < C; ++c) v[c] = linear(lanes[c]);
      }
      for (int c = 0; c < C; ++c) {
        const Floats scaled = v[c] * scale[c];
        store(target + c * plane + x, std::is_integral_v<T> ? scaled : finite_or_zero(scaled), rest);
      }
    }
  }

  template <class T>
  void gather_as(int64_t frame, const int64_t* rows, const int64_t* columns, int64_t length,
                 float* target) const {
    const int64_t* stride = stored_.stride;
    for (int c = 0; c < channels(); ++c, target += length) {
      const T* source = stored_.data<const T>() + frame * stride[0] + c * stride[3];
      const float scale = scale_[frame * channels() + c];
      for (int64_t p = 0; p < length; ++p) {
        const T element = source[rows[p] * stride[1] + columns[p] * stride[2]];
        if constexpr (std::is_integral_v<T>) {
          target[p] = (table_ ? table_[element] : element) * scale;
        } else {
          const float value = float(to_real(element)) * scale;
          target[p] = value - value == 0 ? value : 0;
        }
      }
    }
  }

  const Tensor& stored_;
  const float* scale_ = nullptr;
  const float* table_;
  void (FrameReader::*read_run_)(int64_t, int64_t, int64_t, float*, int64_t) const = nullptr;
  void (FrameReader::*gather_)(int64_t, const int64_t*, const int64_t*, int64_t, float*) const = nullptr;
};

}  // namespace fastps::FASTPS_ISA
