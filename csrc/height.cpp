// Heights from normals, by reweighted least squares on the rises between neighbouring pixels.
//
// Maps are contiguous float32 of (H, W), with kMargin absent pixels on every side. Maps of edges are
// (2, H, W): each pixel's edge to the right, and its edge downward. Outputs must start as zeros.
#include <atomic>

#include "height/edges.h"
#include "height/multigrid.h"
#include "registry.h"

namespace fastps::FASTPS_ISA {
namespace {

constexpr int64_t kMargin = 3;
// No edge is let go entirely, so that a part with steps all round still lies level with its surroundings.
constexpr float kLeastWeight = 1e-7f;

class Grid {
 public:
  explicit Grid(const Tensor& map) {
    require(map.ndim >= 2, "expected a map");
    height = map.shape[map.ndim - 2], width = map.shape[map.ndim - 1];
    require(height > 2 * kMargin && width > 2 * kMargin && size() < 1 << 30, "expected a map with margins");
  }

  int64_t size() const { return height * width; }
  int64_t step(int axis) const { return axis ? width : 1; }

  float* planes(const Tensor& map, int count) const {
    require(
        map.numel() == count * size() && map.stride[map.ndim - 1] == 1 && map.stride[map.ndim - 2] == width,
        "expected contiguous maps of one size");
    return map.data<float>();
  }

  // Calls body(begin, end) on the pixels of each row, without the margins.
  template <class Body>
  void for_rows(Body&& body) const {
    parallel_for(height - 2 * kMargin, 4 * width, [&](int64_t first, int64_t last) {
      for (int64_t y = first + kMargin; y < last + kMargin; ++y)
        body(y * width + kMargin, (y + 1) * width - kMargin);
    });
  }

  int64_t height, width;
};

// The edges to the right and the edges downward, of (3, H, W) normals.
std::array<EdgesAlong, 2> edges_of(const Grid& grid, const Tensor& normals, float usual_turn) {
  const float *x = grid.planes(normals, 3), *y = x + grid.size(), *z = y + grid.size();
  return {EdgesAlong{x, y, z, 1, -1, usual_turn}, EdgesAlong{y, x, z, grid.width, 1, usual_turn}};
}

// `curls` gets the square of what the rises leave around each square of four pixels. At a crease that changes
// sign from one square to the next, and at a step it does not, so it is blurred first.
void measure_rises(const Tensor& normals, double usual_turn, const Tensor& rises, const Tensor& curls) {
  const Grid grid(normals);
  const auto edges = edges_of(grid, normals, usual_turn);
  const int64_t row = grid.width;
  float *right = grid.planes(rises, 2), *down = right + grid.size(), *curl = grid.planes(curls, 1);
  grid.for_rows([&](int64_t begin, int64_t end) {
    for (int axis : {0, 1}) {
      const EdgesAlong along = edges[axis];
      float* rise = axis ? down : right;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) rise[i] = along.rise(i);
    }
  });
  const auto blurred = [](const float* v, int64_t step) FASTPS_LAMBDA {
    return (v[-2 * step] + v[2 * step] + 4 * (v[-step] + v[step]) + 6 * v[0]) / 16;
  };
  const Field<float> half_blurred(grid.size(), 0);
  grid.for_rows([=, across = edges[0], out = (float*)half_blurred](int64_t begin, int64_t end) {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i)
      curl[i] =
          (across.exists(i) & across.exists(i + row)) * (right[i] + down[i + 1] - right[i + row] - down[i]);
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) out[i] = blurred(curl + i, 1);
  });
  grid.for_rows([=, in = (const float*)half_blurred](int64_t begin, int64_t end) {
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) curl[i] = square(blurred(in + i, row));
  });
}

// `usual_curls` is the median of `curls` in each pixel's surroundings.
void judge_edges(const Tensor& normals, double usual_turn, const Tensor& rises, const Tensor& curls,
                 const Tensor& usual_curls, const Tensor& trusts, const Tensor& slacks) {
  const Grid grid(normals);
  const auto edges = edges_of(grid, normals, usual_turn);
  const float *all_rises = grid.planes(rises, 2), *curl = grid.planes(curls, 1);
  const float* usual_curl = grid.planes(usual_curls, 1);
  float *all_trusts = grid.planes(trusts, 2), *all_slacks = grid.planes(slacks, 2);
  grid.for_rows([&](int64_t begin, int64_t end) {
    for (int axis : {0, 1}) {
      const EdgesAlong along = edges[axis];
      const int64_t plane = axis * grid.size(), beside = grid.step(1 - axis);
      const float* rise = all_rises + plane;
      float *trust = all_trusts + plane, *slack = all_slacks + plane;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) {
        trust[i] = along.trust(i, rise[i], (curl[i] + curl[i - beside]) / 2, usual_curl[i]);
        slack[i] = along.slack(i, rise[i], usual_curl[i]);
      }
    }
  });
}

// weight = trust / (1 + misfit^2 / slack)^(hardness / 2), for a hardness of 0, 1 or 2: the weights that
// minimise a quadratic, an absolute and a logarithmic loss. `changed` gets the count of those that moved by
// 30%.
void weigh_edges(const Tensor& rises, const Tensor& trusts, const Tensor& slacks, const Tensor& heights,
                 int64_t hardness, const Tensor& weights, const Tensor& changed) {
  const Grid grid(heights);
  const float *z = grid.planes(heights, 1), *all_rises = grid.planes(rises, 2);
  const float *all_trusts = grid.planes(trusts, 2), *all_slacks = grid.planes(slacks, 2);
  float* all_weights = grid.planes(weights, 2);
  std::atomic<int64_t> total = 0;
  grid.for_rows([&](int64_t begin, int64_t end) {
    int count = 0;
    for (int axis : {0, 1}) {
      const int64_t plane = axis * grid.size(), step = grid.step(axis);
      const float *rise = all_rises + plane, *trust = all_trusts + plane, *slack = all_slacks + plane;
      const float once = hardness >= 1, twice = hardness >= 2;
      float* weight = all_weights + plane;
#pragma omp simd reduction(+ : count)
      for (int64_t i = begin; i < end; ++i) {
        const float misfit = z[i + step] - z[i] - rise[i];
        // A steep edge may fall further than it seems to, as an outline does, but hardly less far.
        const float excess =
            square(misfit) / (slack[i] * (1 + 10 * square(rise[i]) * (misfit * rise[i] < 0)));
        const float eased = trust[i] / __builtin_sqrtf((1 + once * excess) * (1 + twice * excess));
        const float next = trust[i] > 0 ? eased + kLeastWeight : 0;
        count += greater(next, weight[i]) > 1.3f * lesser(next, weight[i]);
        weight[i] = next;
      }
    }
    total += count;
  });
  *changed.data<int64_t>() = total;
}

// Moves `heights` toward the least sum of weight * (rise - difference in height)^2, until a step's root mean
// square is under `tolerance`.
void fit_heights(const Tensor& rises, const Tensor& weights, const Tensor& heights, int64_t most_iterations,
                 double tolerance) {
  const Grid grid(heights);
  const int64_t row = grid.width, size = grid.size();
  const float* rise = grid.planes(rises, 2) + row;
  float *weight = grid.planes(weights, 2) + row, *z = grid.planes(heights, 1) + row;
  Multigrid multigrid(grid.height - 2, row, weight, weight + size, z);
  float* residual = multigrid.top().residual;
  multigrid.top().for_chunks([=](int64_t begin, int64_t end) {
    const auto pull = [=](int64_t i, int64_t plane, int64_t step) FASTPS_LAMBDA {
      return weight[plane + i] * (rise[plane + i] - (z[i + step] - z[i]));
    };
#pragma omp simd
    for (int64_t i = begin; i < end; ++i)
      residual[i] = pull(i - 1, 0, 1) - pull(i, 0, 1) + pull(i - row, size, row) - pull(i, size, row);
  });
  multigrid.solve(most_iterations, tolerance);
}

}  // namespace

FASTPS_KERNEL(measure_rises);
FASTPS_KERNEL(judge_edges);
FASTPS_KERNEL(weigh_edges);
FASTPS_KERNEL(fit_heights);

}  // namespace fastps::FASTPS_ISA
