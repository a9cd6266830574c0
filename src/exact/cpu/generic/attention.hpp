#pragma once

#include "exact/cpu/generic/query_lanes.hpp"

// Attention in version 1: both products are fused multiply-adds.
namespace lockstep::exact::cpu {
namespace {

/// The keys, or the dimensions, whose sums are in registers at once.
inline constexpr int kStrip = kRegisters / 2 / kQueryVectors;

// So all queries of a block visit the same blocks of keys, and see them in whole strips.
static_assert(kKeyBlock % kQueries == 0 && kQueries % kStrip == 0 && kMaxLanes % kStrip == 0);

/// The state of one block of queries, as it goes through the blocks of keys.
class QueryBlock {
 public:
  /// `queries` are up to kQueries rows.
  QueryBlock(const Rows& queries, float* scratch)
      : width_(queries.width),
        stride_(round_up(width_, kMaxLanes) + kMaxLanes),
        queries_(reinterpret_cast<PerQuery*>(scratch)),
        mixed_(queries_ + stride_),
        scores_(mixed_ + stride_),
        rows_(reinterpret_cast<float*>(scores_ + kKeyBlock)) {
    static_assert((2 * kQueries + kKeyBlock) * (kMaxHeadWidth + kMaxLanes) + kKeyBlock * kQueries <=
                  kAttentionScratch);
    for (int v = 0; v < kQueryVectors; ++v) {
      peak_.set(v, splat(-FLT_MAX));
      each_channel(queries, v * kLanes, round_up(width_, kLanes), [&](int64_t d, Floats values) {
        queries_[d].set(v, values);
        mixed_[d].set(v, Floats{});
      });
    }
  }

  /// Takes in a block of keys, of which the first `earlier` come before every query.
  void visit(const Rows& keys, const Rows& values, int64_t earlier, float scale) {
    const int64_t count = smaller(kKeyBlock, earlier + kQueries);
    gather(keys, count);
    for (int64_t j = 0; j < count; j += kStrip) score(j, scale);
    const PerQuery decay = weigh(count, earlier);
    gather(values, count);
    for (int64_t d = 0; d < width_; d += kStrip) mix(d, count, earlier, decay);
  }

  void write(const Results& out) const { write_mixed(mixed_, totals_, 1, out); }

 private:
  /// Copies `count` rows, with zeros past the edges. Where they lie, a stride that is a multiple of a large
  /// power of two would put them all in a few cache sets.
  void gather(const Rows rows, int64_t count) {
    const int64_t stride = stride_;
    float* to = rows_;
    for (int64_t j = 0; j < count; ++j, to += stride) {
      for (int64_t d = 0; d < rows.width; d += kLanes) {
        store(to + d,
              j < rows.count ? load_first(rows.data + j * rows.stride + d, rows.width - d) : Floats{});
      }
    }
  }

  void score(int64_t first_key, float scale) {
    const float* keys = rows_ + first_key * stride_;
    Floats sums[kStrip][kQueryVectors] = {};
    for (int64_t d = 0; d < width_; ++d) {
      each_sum([&](int j, int v) {
        sums[j][v] = fused(queries_[d].get(v), splat(keys[j * stride_ + d]), sums[j][v]);
      });
    }
    PerQuery* scores = scores_ + first_key;
    each_sum([&](int j, int v) { scores[j].set(v, sums[j][v] * scale); });
  }

  /// Turns scores into weights, and returns the factor for what was summed under the earlier peak.
  PerQuery weigh(int64_t count, int64_t earlier) {
    PerQuery* scores = scores_;
    PerQuery peak = peak_;
    // A hidden key then leaves the peak alone, and adds a weight of zero.
    for (int64_t j = earlier; j < count; ++j) {
      for (int v = 0; v < kQueryVectors; ++v) {
        scores[j].set(v, sees(v, j - earlier) ? scores[j].get(v) : splat(-HUGE_VALF));
      }
    }
    for (int64_t j = 0; j < count; ++j) {
      for (int v = 0; v < kQueryVectors; ++v) peak.set(v, larger(peak.get(v), scores[j].get(v)));
    }
    PerQuery decay = peak_;
    exponentiate(decay, peak);
    peak_ = peak;
    for (int64_t j = 0; j < count; ++j) exponentiate(scores[j], peak);
    for (int i = 0; i < kKeyLanes; ++i) {
      for (int v = 0; v < kQueryVectors; ++v) {
        Floats total = totals_[i].get(v) * decay.get(v);
        for (int64_t j = i; j < count; j += kKeyLanes) total += scores[j].get(v);
        totals_[i].set(v, total);
      }
    }
    return decay;
  }

  static LOCKSTEP_INLINE void exponentiate(PerQuery& x, const PerQuery& peak) {
    // Unrolled first, the loop would not be vectorised.
#pragma GCC unroll 1
    for (int i = 0; i < kQueries; ++i) x.lanes[i] = bounded_exp(x.lanes[i] - peak.lanes[i]);
  }

  void mix(int64_t first_dimension, int64_t count, int64_t earlier, const PerQuery& decay) {
    PerQuery* mixed = mixed_ + first_dimension;
    const float* values = rows_ + first_dimension;
    Floats sums[kStrip][kQueryVectors];
    each_sum([&](int d, int v) { sums[d][v] = mixed[d].get(v) * decay.get(v); });
    int64_t j = 0;
    for (; j < smaller(count, earlier); ++j, values += stride_) {
      each_sum([&](int d, int v) { sums[d][v] = fused(scores_[j].get(v), splat(values[d]), sums[d][v]); });
    }
    // A hidden value may be NaN or infinite, so a weight of zero is not enough.
    for (; j < count; ++j, values += stride_) {
      each_sum([&](int d, int v) {
        sums[d][v] =
            sees(v, j - earlier) ? fused(scores_[j].get(v), splat(values[d]), sums[d][v]) : sums[d][v];
      });
    }
    each_sum([&](int d, int v) { mixed[d].set(v, sums[d][v]); });
  }

  template <typename Body>
  static LOCKSTEP_INLINE void each_sum(Body body) {
    each_cell<kStrip, kQueryVectors>(body);
  }

  int64_t width_;
  int64_t stride_;
  PerQuery* queries_;  ///< One for each dimension.
  PerQuery* mixed_;    ///< One for each dimension.
  PerQuery* scores_;   ///< One for each key of a block.
  float* rows_;
  PerQuery peak_;
  PerQuery totals_[kKeyLanes] = {};
};

inline void attend(const Attention& a, int64_t batch, int64_t head, int64_t first_query, float* scratch,
                   float* out) {
  const auto rows = [&](const Heads& heads, int64_t of_head, int64_t first, int64_t most) {
    return Rows{heads.at(batch, of_head, first), smaller(most, a.tokens - first), a.width,
                heads.token_stride};
  };
  const int64_t key_head = head / (a.heads / a.key_heads);
  const Rows queries = rows(a.queries, head, first_query, kQueries);
  QueryBlock block(queries, scratch);
  for (int64_t first = 0; first <= first_query; first += kKeyBlock) {
    block.visit(rows(a.keys, key_head, first, kKeyBlock), rows(a.values, key_head, first, kKeyBlock),
                first_query - first, a.scale);
  }
  block.write({out + ((batch * a.tokens + first_query) * a.heads + head) * a.width, queries.count, a.width,
               a.heads * a.width});
}

}  // namespace
}  // namespace lockstep::exact::cpu
