// Frames with the dark frame subtracted and the flat field applied. See arrays/frames.py and
// stereo/fields.py.
#pragma once

#include "reader.h"

namespace fastps::FASTPS_ISA {

// The leading arguments of every kernel that reads corrected frames: `Frames.arguments()`.
#define FASTPS_FRAME_PARAMETERS                                                                            \
  const Tensor &stored, const Tensor &scale, const Tensor &table, const Tensor &dark, const Tensor &field, \
      const Tensor &placement
#define FASTPS_FRAME_ARGUMENTS stored, scale, table, dark, field, placement

class CorrectedFrames : public FrameReader {
 public:
  // Contiguous or None: dark (C, H, W), in the units that `scale` multiplies; field (K, 1 or C, h, w), with
  // cells at least a pixel wide. placement (2, 2) holds a and b, for rows and for columns, such that
  // pixel i lies at a * i + b among the field's nodes.
  CorrectedFrames(FASTPS_FRAME_PARAMETERS)
      : FrameReader(stored, scale, table),
        scale_(scale.data<float>()),
        dark_(dark.data<float>()),
        field_(field),
        placement_(placement.data<double>()) {
    require(!dark || dark.numel() == channels() * height() * width(), "expected a dark frame of that size");
    require(!field || (field.ndim == 4 && field.shape[0] == count() && channels() % field.shape[1] == 0 &&
                       field.shape[2] > 1 && field.shape[3] > 1 && placement.numel() == 4),
            "expected a field for each frame");
  }

  void read(int64_t frame, int64_t first, int64_t length, float* target, int64_t plane) const {
    FrameReader::read(frame, first, length, target, plane);
    if (dark_) subtract_dark(frame, first, length, target, plane);
    if (!field_) return;
    for (int64_t done = 0, row = first / width(), column = first % width(); done < length;
         ++row, column = 0) {
      const int64_t run = std::min(length - done, width() - column);
      apply_field(frame, row, column, run, target + done, plane);
      done += run;
    }
  }

 private:
  void subtract_dark(int64_t frame, int64_t first, int64_t length, float* target, int64_t plane) const {
    for (int c = 0; c < channels(); ++c, target += plane) {
      const float *dark = dark_ + c * height() * width() + first, scale = scale_[frame * channels() + c];
      for (int64_t x = 0; x < length; x += kWidth)
        store(target + x, load(target + x, length - x) - scale * load(dark + x, length - x), length - x);
    }
  }

  void apply_field(int64_t frame, int64_t row, int64_t column, int64_t length, float* target,
                   int64_t plane) const {
    const int64_t planes = field_.shape[1], rows = field_.shape[2], columns = field_.shape[3];
    const double v = placement_[0] * row + placement_[1];
    const int64_t top = std::clamp<int64_t>(v, 0, rows - 2);
    const float down = v - top, step = placement_[2], start = placement_[3];
    const float* nodes = field_.data<float>() + (frame * planes * rows + top) * columns;
    for (int64_t x = 0; x < length; x += kWidth) {
      const Floats u = (iota<float>() + float(column + x)) * step + start;
      Ints<float> cell = larger(__builtin_convertvector(u, Ints<float>), Ints<float>{});
      cell = cell < int(columns - 2) ? cell : int(columns - 2);
      const Floats across = u - __builtin_convertvector(cell, Floats);
      const int left = cell[0];  // one vector of nodes covers a vector of pixels
      Floats factor{};
      for (int c = 0; c < channels(); ++c) {
        if (c < planes) {
          const auto side = [&](int from) FASTPS_LAMBDA {
            const float* above = nodes + c * rows * columns + from;
            const Floats upper = load(above, columns - from), lower = load(above + columns, columns - from);
            return look_up(upper + down * (lower - upper), cell - left);
          };
          const Floats before = side(left);
          factor = before + across * (side(left + 1) - before);
        }
        float* values = target + c * plane + x;
        store(values, finite_or_zero(load(values, length - x) * factor), length - x);
      }
    }
  }

  static FASTPS_INLINE Floats look_up(Floats table, Ints<float> index) {
#ifdef __AVX2__
    return detail::permute(table, index);
#else
    Floats v;
    for (int i = 0; i < kWidth; ++i) v[i] = table[index[i] % kWidth];
    return v;
#endif
  }

  const float *scale_, *dark_;
  const Tensor& field_;
  const double* placement_;
};

}  // namespace fastps::FASTPS_ISA
