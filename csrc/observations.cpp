// observation_maps. Vector lanes are pixels: observations are summed in a grid of one vector per cell, which
// is then transposed into the maps. The backward pass runs the same way in reverse.
#include "observations/maps.h"
#include "observations/planes.h"
#include "observations/rig.h"
#include "parallel.h"
#include "registry.h"

namespace fastps::FASTPS_ISA::observations {
namespace {

// One thread's working memory, as it walks through blocks and through each block's vectors of pixels.
template <class T, bool near>
struct Walker {
  using R = Real<T>;

  Walker(const Tensor& map_tensor, const Tensor& images, const Tensor& lights, const Options& options)
      : lights(lights),
        planes(images.shape[1] * images.shape[2]),
        values(planes, Blocks(images)),
        near_lights(near ? 3 * images.shape[1] : 0, Blocks(images)),
        distant_lights(near ? 0 : 3 * images.shape[1]),
        rig(images.shape[1], options),
        maps(map_tensor, images, options),
        grid(options.size) {}

  void read_lights(const Block& block) {
    if constexpr (near) {
      near_lights.template read<R>(lights, block, 2);
    } else if (std::exchange(batch, block.batch) != block.batch) {
      const R* item = lights.data<const R>() + batch * lights.stride[0];
      for (int64_t i = 0; i < 3 * lights.shape[1]; ++i) {
        distant_lights[i] = item[i / 3 * lights.stride[1] + i % 3 * lights.stride[2]];
      }
      rig.place(distant_lights.data(), 1);
      maps.use_only(rig.cell.data(), rig.entries);
    }
  }

  void seek(const Block& block, int64_t group) {
    if constexpr (near) rig.place(&near_lights(0, group), near_lights.pitch);
    maps.seek(block, group);
  }

  // Divides a vector of pixels by their peaks, and returns the divisors.
  Vec<R> normalize(int64_t group) {
    Vec<R> peak{};
    Ints<R> unordered{};
    for (int64_t p = 0; p < planes; ++p) {
      const Vec<R> value = values(p, group);
      peak = value > peak ? value : peak;
      unordered |= value != value;
    }
    peak = unordered ? splat<R>(__builtin_nan("")) : (peak > 0 ? peak : splat<R>(1));
    for (int64_t p = 0; p < planes; ++p) values(p, group) /= peak;
    return peak;
  }

  // Observations that tie for the peak, which are now exactly one, split its gradient as in torch.amax.
  void normalize_backward(int64_t group, Vec<R> peak, Planes<R>& grads) {
    Vec<R> pull{}, ties{};
    for (int64_t p = 0; p < planes; ++p) {
      pull += grads(p, group) * values(p, group);
      ties = values(p, group) == 1 ? ties + 1 : ties;
    }
    pull /= ties;
    for (int64_t p = 0; p < planes; ++p) {
      grads(p, group) = (values(p, group) == 1 ? grads(p, group) - pull : grads(p, group)) / peak;
    }
  }

  const Tensor& lights;
  const int64_t planes;
  int64_t batch = -1;
  Planes<R> values, near_lights;
  Scratch<R> distant_lights;
  Rig<R, near> rig;
  Maps<T> maps;
  Grid<Vec<R>> grid;
};

int64_t block_cost(const Tensor& images, const Options& options) {
  return Blocks(images).length * images.shape[2] * (images.shape[1] + options.size * options.size);
}

// cell = sum over its lights of share * value / peak
template <class T, bool near>
void forward(const Tensor& maps, const Tensor& images, const Tensor& lights, const Options& options) {
  const int64_t count = images.shape[1], channels = images.shape[2], corners = options.corners();
  const Blocks blocks(images);
  parallel_for(blocks.count, block_cost(images, options), [&](int64_t begin, int64_t end) {
    Walker<T, near> at(maps, images, lights, options);
    for (int64_t index = begin; index < end; ++index) {
      const Block block = blocks[index];
      at.values.template read<T>(images, block, channels);
      at.read_lights(block);
      for (int64_t group = 0; group * kLanes<T> < block.count; ++group) {
        at.seek(block, group);
        if (options.normalize) at.normalize(group);
        for (int64_t c = 0; c < channels; ++c) {
          for (int64_t k = 0; k < count; ++k) {
            const Vec<T> value = at.values(k * channels + c, group);
            for (int64_t e = k * corners; e < (k + 1) * corners; ++e)
              at.grid.add(at.rig.cell[e], at.rig.share[e] * value);
          }
          at.maps.write(c, at.grid.data());
        }
      }
    }
    finish_streams();
  });
}

// grad_value = sum over its corners of share * grad_cell, and grad_share = sum of value * grad_cell
template <class T, bool near>
void backward(const Tensor& grad_images, const Tensor& grad_lights, const Tensor& grad_maps,
              const Tensor& images, const Tensor& lights, const Options& options) {
  using R = Real<T>;
  const int64_t count = images.shape[1], channels = images.shape[2], corners = options.corners();
  const int64_t grad_entries = grad_lights ? count * corners : 0;
  const Blocks blocks(images);
  const Scratch<R> block_sums(near ? 0 : blocks.count * grad_entries);
  parallel_for(blocks.count, block_cost(images, options), [&](int64_t begin, int64_t end) {
    Walker<T, near> at(grad_maps, images, lights, options);
    Planes<R> grad_values(at.planes, blocks), grad_near_lights(near && grad_lights ? 3 * count : 0, blocks);
    Scratch<Vec<R>> grad_shares(grad_entries);
    for (int64_t index = begin; index < end; ++index) {
      const Block block = blocks[index];
      if (options.normalize || grad_lights) at.values.template read<T>(images, block, channels);
      at.read_lights(block);
      for (int64_t group = 0; group * kLanes<T> < block.count; ++group) {
        at.seek(block, group);
        const Vec<R> peak = options.normalize ? at.normalize(group) : Vec<R>{};
        if (near || group == 0) std::fill_n(grad_shares.data(), grad_entries, Vec<R>{});
        for (int64_t c = 0; c < channels; ++c) {
          if (!near) at.maps.read(c, at.grid.data());
          for (int64_t k = 0, p = c; k < count; ++k, p += channels) {
            Vec<R> grad{};
            for (int64_t e = k * corners; e < (k + 1) * corners; ++e) {
              Vec<R> grad_cell;
              if constexpr (near) {
                grad_cell = at.maps.read(c, at.rig.cell[e]);
              } else {
                grad_cell = at.grid.get(at.rig.cell[e]);
              }
              grad += at.rig.share[e] * grad_cell;
              if (grad_entries) grad_shares[e] += at.values(p, group) * grad_cell;
            }
            grad_values(p, group) = grad;
          }
        }
        if (options.normalize) at.normalize_backward(group, peak, grad_values);
        if constexpr (near) {
          if (!grad_lights) continue;
          at.rig.backward(&at.near_lights(0, group), at.near_lights.pitch, grad_shares.data(), at.grid,
                          &grad_near_lights(0, group));
        }
      }
      if (grad_images) grad_values.template write<T>(grad_images, block);
      if (near && grad_lights) grad_near_lights.template write<R>(grad_lights, block);
      for (int64_t e = 0; !near && e < grad_entries; ++e)
        block_sums[index * grad_entries + e] = sum_lanes(grad_shares[e]);
    }
    finish_streams();
  });

  if constexpr (!near) {
    if (!grad_lights) return;
    // A distant light's shares serve every pixel, so their gradient is summed over the blocks, in order.
    parallel_for(images.shape[0], blocks.per_item * grad_entries, [&](int64_t begin, int64_t end) {
      Walker<T, near> at(grad_maps, images, lights, options);
      Scratch<R> grad_shares(grad_entries);
      Grid<R> means(options.size);
      for (int64_t batch = begin; batch < end; ++batch) {
        const R* sums = block_sums.data() + batch * blocks.per_item * grad_entries;
        for (int64_t e = 0; e < grad_entries; ++e) {
          double sum = 0;
          for (int64_t i = 0; i < blocks.per_item; ++i) sum += sums[i * grad_entries + e];
          grad_shares[e] = sum;
        }
        at.read_lights({batch, 0, 0});
        at.rig.backward(at.distant_lights.data(), 1, grad_shares.data(), means,
                        grad_lights.data<R>() + batch * count * 3);
      }
    });
  }
}

void observation_maps(const Tensor& maps, const Tensor& images, const Tensor& lights, int64_t size,
                      bool bilinear, bool mosaic, bool normalize, bool average) {
  const Options options{size, bilinear, mosaic, normalize, average};
  dispatch(images, [&]<class T>() {
    (lights.ndim == 5 ? forward<T, true> : forward<T, false>)(maps, images, lights, options);
  });
}

void observation_maps_backward(const Tensor& grad_images, const Tensor& grad_lights, const Tensor& grad_maps,
                               const Tensor& images, const Tensor& lights, int64_t size, bool bilinear,
                               bool mosaic, bool normalize, bool average, bool /*for_images*/,
                               bool /*for_lights*/) {
  const Options options{size, bilinear, mosaic, normalize, average};
  dispatch(images, [&]<class T>() {
    (lights.ndim == 5 ? backward<T, true> : backward<T, false>)(grad_images, grad_lights, grad_maps, images,
                                                                lights, options);
  });
}

}  // namespace

FASTPS_KERNEL(observation_maps);
FASTPS_KERNEL(observation_maps_backward);

}  // namespace fastps::FASTPS_ISA::observations
