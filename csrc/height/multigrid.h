// Solves a weighted grid's Laplacian by flexible conjugate gradients, preconditioned by aggregation multigrid
// with two such iterations on each coarser level: the K-cycle of Notay and Vassilevski (2008).
#pragma once

#include <cmath>
#include <deque>

#include "coarsen.h"

namespace fastps::FASTPS_ISA {

class Multigrid {
 public:
  // `right` and `down` need a row of zeros before them, and a zero wherever an edge would leave the grid.
  Multigrid(int64_t height, int64_t width, float* right, float* down, float* solution) {
    Level& top = levels_.emplace_back();
    top.height = height, top.width = width;
    top.right = Field(right), top.down = Field(down), top.solution = Field(solution);
    top.prepare();
    double visits = 1, allowance = top.size() + kFixedCost;
    float share = kStrongShare;
    while (levels_.back().cells() > 1 || !levels_.back().links.empty()) {
      Level &fine = levels_.back(), &coarse = levels_.emplace_back();
      Coarsening(fine, coarse, share);
      coarse.prepare();
      coarse.solution = coarse.field();
      if (fine.cells() == 1) share /= 2;  // so that even the most weakly tied nodes join in the end
      // Where the levels shrink slowly, some get one iteration, which keeps a cycle's cost linear.
      allowance *= 0.75;
      coarse.iterations = 2 * visits * (coarse.size() + kFixedCost) <= allowance ? 2 : 1;
      visits *= coarse.iterations;
    }
  }

  // Where the caller puts the right-hand side.
  Level& top() { return levels_.front(); }

  // Adds to the solution until a step's root-mean-square size is under `tolerance`.
  void solve(int most_iterations, double tolerance) { iterate(0, most_iterations, tolerance); }

 private:
  static constexpr double kFixedCost = 16;  // of visiting a level, in nodes
  // Two Jacobi steps with these weights are the Chebyshev polynomial that damps eigenvalues from 1/2 to 2.
  static constexpr float kShortStep = 0.5617f, kLongStep = 1.3895f;

  static constexpr double kLongestStride = 100, kLongestInnerStride = 4;  // relative to the correction

  using Sums = std::array<double, 3>;

  template <class Body>
  Sums sum_chunks(const Level& level, Body&& body) {
    sums_.resize(ceil_div(level.size(), kChunk));
    level.for_chunks([&](int64_t begin, int64_t end) { sums_[begin / kChunk] = body(begin, end); });
    Sums total{};
    for (const Sums& part : sums_)
      for (size_t k = 0; k < total.size(); ++k) total[k] += part[k];
    return total;
  }

  void iterate(size_t depth, int count, double tolerance) {
    const Level& level = levels_[depth];
    float *x = level.solution, *r = level.residual, *z = level.correction, *az = level.spare;
    float *p = level.direction, *ap = level.image;
    const float* inverse = level.inverse_degree;
    double p_ap = 0;
    for (int step = 0; step < count; ++step) {
      cycle(depth);
      const auto [z_az, z_ap, z_r] = sum_chunks(level, [=, &level](int64_t begin, int64_t end) {
        level.apply(begin, end, [=](int64_t i) { return z[i]; }, az + begin);
        float a = 0, b = 0, c = 0;
#pragma omp simd reduction(+ : a, b, c)
        for (int64_t i = begin; i < end; ++i) a += z[i] * az[i], b += z[i] * ap[i], c += z[i] * r[i];
        return Sums{a, b, c};
      });
      const float beta = step ? z_ap / p_ap : 0;
      p_ap = z_az - beta * z_ap;
      // Heights are free up to a constant. Once only rounding is left, a step is all constant and unbounded.
      const bool stalled = !(z_r > 0 && z_r < (depth ? kLongestInnerStride : kLongestStride) * p_ap);
      const float alpha = stalled ? step == 0 : z_r / p_ap;
      const float keep = depth == 0 || step > 0;
      if (depth && step + 1 == count) {  // only the solution is wanted
        level.for_chunks([=](int64_t begin, int64_t end) {
#pragma omp simd
          for (int64_t i = begin; i < end; ++i) x[i] = keep * x[i] + alpha * (z[i] - beta * p[i]);
        });
        return;
      }
      const Sums moved = sum_chunks(level, [=](int64_t begin, int64_t end) {
        float squares = 0, nodes = 0;
#pragma omp simd reduction(+ : squares, nodes)
        for (int64_t i = begin; i < end; ++i) {
          p[i] = inverse[i] > 0 ? z[i] - beta * p[i] : 0;
          ap[i] = az[i] - beta * ap[i];
          x[i] = keep * x[i] + alpha * p[i];
          r[i] -= alpha * ap[i];
          squares += p[i] * p[i], nodes += inverse[i] > 0;
        }
        return Sums{squares, nodes};
      });
      if (stalled || std::abs(alpha) * std::sqrt(moved[0] / moved[1]) < tolerance) return;
    }
  }

  // correction = an approximate solution for the level's residual.
  void cycle(size_t depth) {
    const Level& level = levels_[depth];
    const float *r = level.residual, *inverse = level.inverse_degree;
    float *z = level.correction, *spare = level.spare;
    level.for_chunks([=, &level](int64_t begin, int64_t end) {  // both steps at once, as z starts at zero
      float product[kChunk];
      level.apply(begin, end, [=](int64_t i) { return inverse[i] * r[i]; }, product);
#pragma omp simd
      for (int64_t i = begin; i < end; ++i)
        z[i] = inverse[i] * ((kShortStep + kLongStep) * r[i] - kShortStep * kLongStep * product[i - begin]);
    });
    if (depth + 1 < levels_.size()) {
      const Level& coarse = levels_[depth + 1];
      level.for_chunks([=, &level](int64_t begin, int64_t end) {
        level.apply(begin, end, [=](int64_t i) { return z[i]; }, spare + begin);
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) spare[i] = inverse[i] > 0 ? r[i] - spare[i] : 0;
      });
      sum_blocks(level, spare, coarse);
      iterate(depth + 1, coarse.iterations, 0);
      add_to_blocks(coarse, level, z);
    }
    smooth(level, z, spare, kLongStep);
    smooth(level, spare, z, kShortStep);
  }

  static void smooth(const Level& level, const float* from, float* to, float step) {
    const float *r = level.residual, *inverse = level.inverse_degree;
    level.for_chunks([=, &level](int64_t begin, int64_t end) {
      level.apply(begin, end, [=](int64_t i) { return from[i]; }, to + begin);
#pragma omp simd
      for (int64_t i = begin; i < end; ++i)
        to[i] = inverse[i] > 0 ? from[i] + step * inverse[i] * (r[i] - to[i]) : 0;
    });
  }

  // The coarse residual. It clears the strays' `values`.
  static void sum_blocks(const Level& fine, float* values, const Level& coarse) {
    float* sums = coarse.residual;
    const int64_t row = fine.width;
    std::vector<float> of_strays(fine.strays.size());
    for (size_t s = 0; s < of_strays.size(); ++s) std::swap(of_strays[s], values[fine.strays[s].node]);
    parallel_for(coarse.height, 2 * row, [&](int64_t first, int64_t last) {
      for (int64_t y = first; y < last; ++y) {
        const bool paired = 2 * y + 1 < fine.height;
        const float *upper = values + 2 * y * row, *lower = upper + row * paired, both = paired;
        float* out = sums + y * coarse.width;
#pragma omp simd
        for (int64_t x = 0; x < row / 2; ++x)
          out[x] = upper[2 * x] + upper[2 * x + 1] + both * (lower[2 * x] + lower[2 * x + 1]);
        if (row % 2) out[row / 2] = upper[row - 1] + both * lower[row - 1];
      }
    });
    std::fill(sums + coarse.cells(), sums + coarse.size(), 0.f);
    for (size_t s = 0; s < of_strays.size(); ++s) sums[fine.strays[s].parent] += of_strays[s];
  }

  static void add_to_blocks(const Level& coarse, const Level& fine, float* values) {
    const float* solved = coarse.solution;
    const int64_t row = fine.width;
    parallel_for(fine.height, row, [&](int64_t first, int64_t last) {
      for (int64_t y = first; y < last; ++y) {
        const float* in = solved + y / 2 * coarse.width;
        float* out = values + y * row;
#pragma omp simd
        for (int64_t x = 0; x < row / 2; ++x) out[2 * x] += in[x], out[2 * x + 1] += in[x];
        if (row % 2) out[row - 1] += in[row / 2];
      }
    });
    for (const auto [node, block, parent] : fine.strays)
      values[node] += solved[parent] - (block < 0 ? 0 : solved[block]);
  }

  std::deque<Level> levels_;
  std::vector<Sums> sums_;
};

}  // namespace fastps::FASTPS_ISA
