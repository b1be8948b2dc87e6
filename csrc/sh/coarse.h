// Local light at another resolution than the image. Pixel rows between the same two rows of cells are
// shaded together, so that a block of their light is resampled once and lives only in registers.
#pragma once

#include "resample.h"

namespace fastps::FASTPS_ISA::sh {

template <class T>
class Coarse {
  using R = Real<T>;

 public:
  explicit Coarse(const Scene<T>& scene) : scene_(scene) {}

  void forward(const Tensor& out) const {
    const int64_t tasks = ceil_div(scene_.height, kTaskRows);
    parallel_for(scene_.batch * tasks, cost_of_image() / tasks, [&](int64_t begin, int64_t end) {
      const Runs<T> runs(scene_, out, kGroupRows);
      const Reader<T> local(scene_.local_sh, 18);
      for (int64_t x = 0; x < scene_.width; x += strip_pixels_) {
        const Strip<T> strip(columns_, x, false);
        for (int64_t task = begin; task < end; ++task) {
          const int64_t start = task % tasks * kTaskRows, stop = std::min(start + kTaskRows, scene_.height);
          for (int64_t y = start; y < stop;) {
            Group group = group_at(task / tasks, rows_.interval_of(y), y, stop);
            for (int64_t channel = 0; channel < scene_.channels; ++channel) {
              move(group, runs, local, strip, channel);
              shade(group, strip);
            }
            y += group.rows;
          }
        }
      }
    });
  }

  // `wanted.local_sh` has the dtype R. A task is a band of whole intervals, and adds only to rows of cells
  // that it shares with the two bands beside it. Even bands run before odd ones, which fixes every sum's
  // order.
  void backward(const Tensor& grad, const Gradients& wanted) const {
    const int64_t intervals = ceil_div(kTaskRows * rows_.cells, scene_.height);
    const int64_t bands = ceil_div(rows_.cells + 1, intervals);
    GlobalGradient<T> grad_global(scene_, wanted.global_sh, bands);
    for (const int odd : {0, 1}) {
      const int64_t tasks = (bands + 1 - odd) / 2;
      parallel_for(scene_.batch * tasks, 2 * cost_of_image() / bands, [&](int64_t begin, int64_t end) {
        const Runs<T> runs(scene_, grad, wanted, kGroupRows);
        const Reader<T> local(scene_.local_sh, 18);
        for (int64_t x = 0; x < scene_.width; x += strip_pixels_) {
          const Strip<T> strip(columns_, x, bool(wanted.local_sh));
          const Workspace workspace{runs, local, strip, wanted, grad_global, scene_.channels};
          for (int64_t task = begin; task < end; ++task) {
            const int64_t band = task % tasks * 2 + odd, first = band * intervals;
            differentiate_band(workspace, task / tasks, band, first,
                               std::min(first + intervals, rows_.cells + 1));
          }
        }
      });
    }
    grad_global.write();
  }

 private:
  static constexpr int kGroupRows = 8;
  static constexpr int64_t kTaskRows = 64;

  // A group's place in the backward pass.
  struct Stage {
    bool starts_band, starts_interval, ends_interval;
  };
  // One channel of a few pixel rows of one interval.
  struct Group {
    int64_t image, interval, y;
    int rows;
    R upper_weights[kGroupRows];
    Run<T> runs[kGroupRows];
    std::array<const T*, 9> lower, upper;  // cells
    std::array<R, 9> global;
  };

  // A block's light along the lower row of cells, and its change toward the upper row.
  struct Light {
    Nine<T> lower, rise;

    FASTPS_INLINE Nine<T> at(R upper_weight) const {
      Nine<T> light;
      for (int k = 0; k < 9; ++k) light[k] = lower[k] + upper_weight * rise[k];
      return light;
    }
  };

  struct Workspace {
    const Runs<T>& runs;
    const Reader<T>& local;
    const Strip<T>& strip;
    const Gradients& wanted;
    GlobalGradient<T>& grad_global;
    int64_t channels;
    Scratch<Normal<T>> slopes{int64_t(strip.blocks.size()) * kGroupRows};
    // For each channel and block, the pixel columns' sums so far for an even and an odd row of cells.
    Scratch<Nine<T>> columns{2 * channels * int64_t(strip.blocks.size())};
  };

  int64_t cost_of_image() const { return scene_.height * scene_.width * (3 + 3 * scene_.channels); }

  Group group_at(int64_t image, int64_t interval, int64_t y, int64_t stop) const {
    Group group;
    group.image = image, group.interval = interval, group.y = y;
    group.rows = std::min({y + kGroupRows, stop, rows_.interval_start(interval + 1)}) - y;
    for (int r = 0; r < group.rows; ++r) group.upper_weights[r] = rows_.upper_weight(y + r, interval);
    return group;
  }

  void move(Group& group, const Runs<T>& runs, const Reader<T>& local, const Strip<T>& strip,
            int64_t channel) const {
    if (group.rows == 0) return;
    for (int r = 0; r < group.rows; ++r)
      runs.move(group.runs[r], {group.image, (group.y + r) * scene_.width + strip.pixel, strip.pixels},
                channel, r);
    const auto cells = [&](int64_t row) {
      return Span{group.image, row * columns_.cells + strip.cell, strip.cells};
    };
    for (int k = 0; k < 9; ++k) {
      group.lower[k] = local(cells(rows_.lower_cell(group.interval)), 9 * channel + k, k);
      group.upper[k] = local(cells(rows_.upper_cell(group.interval)), 9 * channel + k, 9 + k);
    }
    group.global = scene_.weighted_global(group.image, channel);
  }

  FASTPS_INLINE Light sample(const Group& group, const Strip<T>& strip, const Block<T>& block) const {
    Light light;
    const auto read = [&](int64_t count) FASTPS_INLINE_LAMBDA {
      for (int k = 0; k < 9; ++k) {
        prefetch(group.upper[k] + block.cell + next_cells_);
        const Vec<T> lower = load(group.lower[k] + block.cell, count),
                     upper = load(group.upper[k] + block.cell, count);
        light.lower[k] = block.sample(scene_.weights[k] * lower + group.global[k]);
        light.rise[k] = block.sample(scene_.weights[k] * (upper - lower));
      }
    };
    if (block.cell + kLanes<T> <= strip.cells) {
      read(kLanes<T>);
    } else {
      read(block.cells);
    }
    return light;
  }

  __attribute__((noinline)) void shade(const Group& group, const Strip<T>& strip) const {
    const int64_t next_group = group.rows * scene_.width;
    strip.for_each_block([&](const Block<T>& block, int64_t n) FASTPS_INLINE_LAMBDA {
      const Light light = sample(group, strip, block);
      const int64_t i = block.pixel;
      for (int r = 0; r < group.rows; ++r) {
        const Run<T> run = group.runs[r];
        run.prefetch(i + next_group);
        run.shade(light.at(group.upper_weights[r]), i, n);
      }
    });
  }

  // Interval i completes this band's part of its lower row of cells. So does an empty one after the last.
  void differentiate_band(const Workspace& work, int64_t image, int64_t band, int64_t first,
                          int64_t last) const {
    R* const grad_local = work.wanted.local_sh.template data<R>();
    const int64_t bottom = rows_.interval_start(last);
    for (int64_t interval = first; interval <= last; ++interval) {
      const bool repeats_edge_row = interval == 1 || interval == rows_.cells + 1;
      const bool follows_even_band = band % 2 && (interval == first || interval == last);
      const bool clears = grad_local && work.strip.pixel == 0 && !repeats_edge_row && !follows_even_band;
      const int64_t start = rows_.interval_start(interval),
                    stop = std::min(rows_.interval_start(interval + 1), bottom);
      int64_t y = start;
      do {
        Group group = group_at(image, interval, y, stop);
        const Stage stage{interval == first && y == start, y == start, y + group.rows == stop};
        for (int64_t channel = 0; channel < scene_.channels; ++channel) {
          const int64_t row =
              (image * scene_.channels + channel) * 9 * rows_.cells + rows_.lower_cell(interval);
          R* cells = grad_local ? grad_local + row * columns_.cells : nullptr;
          if (clears && stage.ends_interval)
            for (int k = 0; k < 9; ++k)
              std::fill_n(cells + k * rows_.cells * columns_.cells, columns_.cells, R{0});
          move(group, work.runs, work.local, work.strip, channel);
          work.grad_global.add(image, band, channel, differentiate(work, group, stage, channel, cells));
        }
        y += group.rows;
      } while (y < stop);
    }
  }

  // Returns the group's part of the global light's gradient.
  __attribute__((noinline)) Nine<T> differentiate(const Workspace& work, const Group& group, Stage stage,
                                                  int64_t channel, R* cells) const {
    const Strip<T>& strip = work.strip;
    const bool for_surface = (work.wanted.normals || work.wanted.albedo) && group.rows > 0;
    const bool for_light = cells || work.wanted.global_sh;
    const int64_t next_group = group.rows * scene_.width, blocks = strip.blocks.size();
    const int64_t cell_plane = rows_.cells * columns_.cells;
    Nine<T>* lower_columns = work.columns.data() + (2 * channel + group.interval % 2) * blocks;
    Nine<T>* upper_columns = work.columns.data() + (2 * channel + 1 - group.interval % 2) * blocks;
    Nine<T> totals{};
    strip.for_each_block([&](const Block<T>& block, int64_t n) FASTPS_INLINE_LAMBDA {
      const int64_t i = block.pixel, b = &block - strip.blocks.data();
      if (for_surface) {
        const Light light = sample(group, strip, block);
        for (int r = 0; r < group.rows; ++r) {
          const Run<T> run = group.runs[r];
          run.prefetch(i + next_group);
          run.surface_gradients(light.at(group.upper_weights[r]), work.slopes[b * kGroupRows + r], i, n);
        }
      }
      if (!for_light) return;

      Nine<T> lower{}, upper{};
      for (int r = 0; r < group.rows; ++r) {
        if (!for_surface) group.runs[r].prefetch(i + next_group);
        const Nine<T> terms = group.runs[r].light_gradient(i, n);
        for (int k = 0; k < 9; ++k) lower[k] += terms[k], upper[k] += group.upper_weights[r] * terms[k];
      }
      for (int k = 0; k < 9; ++k) totals[k] += lower[k], lower[k] -= upper[k];
      if (!cells) return;

      if (!stage.starts_band)
        for (int k = 0; k < 9; ++k) lower[k] += lower_columns[b][k];
      if (!stage.starts_interval)
        for (int k = 0; k < 9; ++k) upper[k] += upper_columns[b][k];
      for (int k = 0; k < 9; ++k) upper_columns[b][k] = upper[k];
      if (!stage.ends_interval) {
        for (int k = 0; k < 9; ++k) lower_columns[b][k] = lower[k];
        return;
      }
      const Nine<T> sums = strip.to_cells(block, lower);
      const int64_t count = strip.cells - block.cell;  // whole vectors are faster, and the rest adds zero
      R* target = cells + strip.cell + block.cell;
      for (int k = 0; k < 9; ++k, target += cell_plane) {
        prefetch(target + columns_.cells);
        store(target, load(target, count) + scene_.weights[k] * sums[k], count);
      }
    });
    return totals;
  }

  const Scene<T>& scene_;
  const Axis rows_{scene_.height, scene_.local_sh.shape[2]}, columns_{scene_.width, scene_.local_sh.shape[3]};
  const int64_t strip_pixels_ = Strip<T>::most_pixels(columns_);
  const int64_t next_cells_ = columns_.cells * ceil_div(rows_.cells, scene_.height);  // the next row in use
};

}  // namespace fastps::FASTPS_ISA::sh
