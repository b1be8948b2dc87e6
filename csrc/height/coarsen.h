// The next level: each 2 x 2 block becomes one node, unless a gap or weak edges divide it. Then its heaviest
// part takes the block's node and the others become extra nodes, so that no node spans a hole or a step.
#pragma once

#include <algorithm>
#include <numeric>
#include <tuple>

#include "level.h"

namespace fastps::FASTPS_ISA {

// Two groups of nodes join if their edge carries this share of the harmonic sum of their degrees, which
// bounds the two-level condition number (Napov and Notay, 2012). In a uniform grid the share is 1/3 or more.
inline constexpr float kStrongShare = 0.1f;

class Coarsening {
 public:
  // `fine` must have been prepared last thing; this fills in its strays.
  Coarsening(Level& fine, Level& coarse, float share)
      : fine_(fine), coarse_(coarse), share_(share), degree_(fine.spare), parent_(fine.size(), 0) {
    coarse.height = ceil_div(fine.height, 2), coarse.width = ceil_div(fine.width, 2);
    split_doubtful_blocks();
    coarse.right = coarse.field(), coarse.down = coarse.field();
    sum_grid_edges();
    gather_links();
  }

 private:
  static constexpr int32_t kOwnBlock = 0;  // in parent_, which otherwise holds a stray's parent plus one

  int32_t block_of(int32_t node) const {
    const uint32_t cell = node < fine_.cells() ? node : fine_.extra_cells[node - fine_.cells()];
    const uint32_t width = fine_.width;
    return cell / width / 2 * coarse_.width + cell % width / 2;
  }

  int32_t parent_of(int32_t node) const {
    return parent_[node] == kOwnBlock ? block_of(node) : parent_[node] - 1;
  }

  // Flags the blocks that are not plainly empty or plainly whole, by three strong edges.
  std::vector<uint8_t> doubtful_blocks() const {
    std::vector<uint8_t> doubtful(coarse_.cells(), 1);
    const int64_t row = fine_.width;
    parallel_for(fine_.height / 2, 2 * row, [&, share = share_ / 4](int64_t first, int64_t last) {
      for (int64_t y = first; y < last; ++y) {
        const int64_t start = 2 * y * row;
        const float *degree = degree_ + start, *right = fine_.right + start, *down = fine_.down + start;
        uint8_t* flags = &doubtful[y * coarse_.width];
#pragma omp simd
        for (int64_t x = 0; x < row / 2; ++x) {
          const int64_t i = 2 * x;
          const float least = share * (degree[i] + degree[i + 1] + degree[i + row] + degree[i + row + 1]);
          flags[x] =
              (right[i] >= least) + (right[i + row] >= least) + (down[i] >= least) + (down[i + 1] >= least) <
              3;
        }
      }
    });
    return doubtful;
  }

  void split_doubtful_blocks() {
    std::vector<uint8_t> doubtful = doubtful_blocks();
    std::vector<std::pair<int32_t, int32_t>> extras;  // block and node
    for (int32_t node = fine_.cells(); node < fine_.size(); ++node)
      if (degree_[node] > 0) extras.emplace_back(block_of(node), node), doubtful[extras.back().first] = 1;
    std::sort(extras.begin(), extras.end());
    auto extra = extras.begin();
    for (auto flag = doubtful.begin(); (flag = std::find(flag, doubtful.end(), 1)) != doubtful.end();
         ++flag) {
      const int32_t block = flag - doubtful.begin();
      const int64_t top = block / coarse_.width * 2, left = block % coarse_.width * 2;
      members_.clear();
      for (int64_t y = top; y < std::min(top + 2, fine_.height); ++y)
        for (int64_t x = left; x < std::min(left + 2, fine_.width); ++x)
          if (const int32_t node = y * fine_.width + x; degree_[node] > 0) members_.push_back(node);
      for (; extra != extras.end() && extra->first == block; ++extra) members_.push_back(extra->second);
      split(block);
    }
  }

  int32_t root_of(int32_t member) {
    while (roots_[member] != member) member = roots_[member] = roots_[roots_[member]];
    return member;
  }

  void join_if_strong(int32_t member, int32_t neighbour, float weight) {
    if (weight <= 0) return;
    const auto found = std::lower_bound(members_.begin(), members_.end(), neighbour);
    if (found == members_.end() || *found != neighbour) return;
    const int32_t a = root_of(member), b = root_of(found - members_.begin());
    if (a == b || weight < share_ * masses_[a] * (masses_[b] / (masses_[a] + masses_[b]))) return;
    roots_[b] = a, masses_[a] += masses_[b];
  }

  // Groups members_, the block's nodes in ascending order, and gives each group its node.
  void split(int32_t block) {
    const int32_t count = members_.size();
    roots_.resize(count), masses_.resize(count);
    for (int32_t m = 0; m < count; ++m) roots_[m] = m, masses_[m] = degree_[members_[m]];
    const Link* last = fine_.links.data() + fine_.links.size();
    for (int32_t m = 0; m < count; ++m) {
      const int32_t node = members_[m];
      join_if_strong(m, node + 1, fine_.right[node]);
      join_if_strong(m, node + fine_.width, fine_.down[node]);
      for (const Link* link = fine_.links_from(node); link != last && link->from == node; ++link)
        if (link->to > node) join_if_strong(m, link->to, link->weight);
    }
    if (!count) return;
    const int32_t heaviest = root_of(std::max_element(masses_.begin(), masses_.end()) - masses_.begin());
    group_nodes_.assign(count, -1);
    group_nodes_[heaviest] = block;
    for (int32_t m = 0; m < count; ++m) {
      int32_t& parent = group_nodes_[root_of(m)];
      if (parent < 0) parent = coarse_.size(), coarse_.extra_cells.push_back(block);
      const bool on_grid = members_[m] < fine_.cells();
      if (on_grid && parent == block) continue;
      parent_[members_[m]] = parent + 1;
      fine_.strays.push_back({members_[m], on_grid ? block : -1, parent});
    }
  }

  // The edges between neighbouring blocks, less those of strays.
  void sum_grid_edges() {
    const int64_t row = fine_.width, blocks = coarse_.width;
    parallel_for(coarse_.height, 2 * row, [&](int64_t first, int64_t last) {
      for (int64_t y = 2 * first; y < std::min(2 * last, fine_.height); ++y) {
        const float *right = fine_.right + y * row, *down = fine_.down + y * row;
        const int32_t* parent = parent_ + y * row;
        float *across = coarse_.right + y / 2 * blocks, *along = coarse_.down + y / 2 * blocks;
#pragma omp simd
        for (int64_t x = 0; x < blocks - 1; ++x)
          across[x] += right[2 * x + 1] * ((parent[2 * x + 1] | parent[2 * x + 2]) == kOwnBlock);
        if (y % 2 == 0 || y + 1 == fine_.height) continue;
        const auto kept = [&](int64_t x) { return down[x] * ((parent[x] | parent[x + row]) == kOwnBlock); };
#pragma omp simd
        for (int64_t x = 0; x < row / 2; ++x) along[x] = kept(2 * x) + kept(2 * x + 1);
        if (row % 2) along[blocks - 1] = kept(row - 1);
      }
    });
  }

  void add_edge(int32_t node, int32_t neighbour, float weight) {
    const int32_t p = parent_of(node), q = parent_of(neighbour), a = std::min(p, q), b = std::max(p, q);
    if (a == b) return;
    if (b < coarse_.cells() && b == a + coarse_.width) {
      coarse_.down[a] += weight;
    } else if (b < coarse_.cells() && b == a + 1 && b % coarse_.width) {
      coarse_.right[a] += weight;
    } else {
      coarse_.links.push_back({a, b, weight});
    }
  }

  void gather_links() {
    const int32_t row = fine_.width;
    for (const auto [node, block, parent] : fine_.strays) {
      if (block < 0) continue;
      for (const auto& [step, weights] : {std::pair<int32_t, float*>{1, fine_.right}, {row, fine_.down}}) {
        if (weights[node] > 0) add_edge(node, node + step, weights[node]);
        if (weights[node - step] > 0 && parent_[node - step] == kOwnBlock)
          add_edge(node, node - step, weights[node - step]);
      }
    }
    for (const Link& link : fine_.links)
      if (link.from < link.to) add_edge(link.from, link.to, link.weight);

    std::vector<Link>& links = coarse_.links;
    const auto before = [](const Link& a, const Link& b) {
      return std::tie(a.from, a.to) < std::tie(b.from, b.to);
    };
    std::sort(links.begin(), links.end(), before);
    size_t count = 0;
    for (const Link link : links) {
      if (count && !before(links[count - 1], link)) {
        links[count - 1].weight += link.weight;
      } else {
        links[count++] = link;
      }
    }
    links.resize(2 * count);
    for (size_t i = 0; i < count; ++i) links[count + i] = {links[i].to, links[i].from, links[i].weight};
    std::sort(links.begin() + count, links.end(), before);
    std::inplace_merge(links.begin(), links.begin() + count, links.end(), before);
  }

  Level &fine_, &coarse_;
  const float share_;
  const float* degree_;
  Field<int32_t> parent_;
  std::vector<int32_t> members_, roots_, group_nodes_;
  std::vector<float> masses_;
};

}  // namespace fastps::FASTPS_ISA
