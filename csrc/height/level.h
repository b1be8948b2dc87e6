// One level of the multigrid hierarchy: a weighted graph that is a grid but for a few nodes and links.
#pragma once

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "../parallel.h"
#include "../simd.h"

namespace fastps::FASTPS_ISA {

inline constexpr int64_t kChunk = 2048;  // nodes handled at a time; sums are per chunk, whatever the threads

// Zeroed values, with a margin at both ends so that a stencil needs no bounds. Large ones lie on huge pages.
template <class T>
class Field {
 public:
  Field() = default;
  Field(int64_t count, int64_t margin) {
    constexpr size_t kHugePage = 2 << 20;
    margin = round_up(margin, 16);
    const size_t bytes = (count + 2 * margin) * sizeof(T);
    if (bytes < kHugePage) {
      memory_ = {std::calloc(bytes + 1, 1), Release{0}};
    } else if (void* map = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
               map != MAP_FAILED) {
      memory_ = {map, Release{bytes}};
#ifdef MADV_HUGEPAGE
      madvise(map, bytes, MADV_HUGEPAGE);
#endif
    }
    if (!memory_) throw std::bad_alloc();
    data_ = static_cast<T*>(memory_.get()) + margin;
  }

  // Someone else's memory, which has the margins already.
  explicit Field(T* data) : data_(data) {}

  operator T*() const { return data_; }

 private:
  struct Release {
    size_t mapped;
    void operator()(void* memory) const { mapped ? void(munmap(memory, mapped)) : std::free(memory); }
  };
  std::unique_ptr<void, Release> memory_{nullptr, Release{0}};
  T* data_ = nullptr;
};

struct Link {
  int32_t from, to;
  float weight;
};

// A node whose parent on the next level is not the node of its own 2 x 2 block.
struct Stray {
  int32_t node, block, parent;  // `block` is -1 for an extra node
};

struct Level {
  int64_t height, width;
  // Nodes are the grid's cells in row order, then the extra ones, which lie in the cells listed here.
  std::vector<int32_t> extra_cells;
  Field<float> right, down;  // the weights of each node's edges to its grid neighbours
  std::vector<Link> links;   // every other edge, in both directions, sorted
  std::vector<Stray> strays;
  Field<float> inverse_degree;  // zero for a node without edges
  int iterations = 1;           // of conjugate gradients on this level, for each cycle on the one above
  Field<float> solution, residual, correction, spare, direction, image;

  int64_t cells() const { return height * width; }
  int64_t size() const { return cells() + extra_cells.size(); }
  Field<float> field() const { return {size(), width}; }

  const Link* links_from(int64_t node) const {
    return std::partition_point(links.data(), links.data() + links.size(),
                                [&](const Link& link) { return link.from < node; });
  }

  // Calls body(begin, end) on each chunk of nodes.
  template <class Body>
  void for_chunks(Body&& body) const {
    const int64_t count = size();
    parallel_for(ceil_div(count, kChunk), kChunk * 2, [&](int64_t first, int64_t last) {
      for (int64_t chunk = first; chunk < last; ++chunk)
        body(chunk * kChunk, std::min(count, (chunk + 1) * kChunk));
    });
  }

  // out[i - begin] = sum over the edges (i, j) of weight * (value(i) - value(j)), which is the Laplacian.
  // Taking the differences first keeps it exact however far from zero the values are.
  template <class Value>
  FASTPS_INLINE void apply(int64_t begin, int64_t end, Value value, float* __restrict out) const {
    const float *across = right, *along = down;
    const int64_t row = width;
#pragma omp simd
    for (int64_t i = begin; i < end; ++i) {
      const float own = value(i);
      out[i - begin] = across[i] * (own - value(i + 1)) + across[i - 1] * (own - value(i - 1)) +
                       along[i] * (own - value(i + row)) + along[i - row] * (own - value(i - row));
    }
    const Link* last = links.data() + links.size();
    for (const Link* link = links_from(begin); link != last && link->from < end; ++link)
      out[link->from - begin] += link->weight * (value(link->from) - value(link->to));
  }

  // Call once the edges are known. It leaves each node's degree in `spare`.
  void prepare() {
    for (Field<float>* vector : {&inverse_degree, &residual, &correction, &spare, &direction, &image})
      *vector = field();
    const float *across = right, *along = down;
    float *degree = spare, *inverse = inverse_degree;
    const Link* last = links.data() + links.size();
    for_chunks([&, row = width](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) degree[i] = across[i] + across[i - 1] + along[i] + along[i - row];
      for (const Link* link = links_from(begin); link != last && link->from < end; ++link)
        degree[link->from] += link->weight;
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) inverse[i] = degree[i] > 0 ? 1 / degree[i] : 0;
    });
  }
};

}  // namespace fastps::FASTPS_ISA
