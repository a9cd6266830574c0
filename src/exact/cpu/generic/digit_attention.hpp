#pragma once

#include "exact/cpu/generic/head_tiles.hpp"

// Attention in version 2, around a path's head tile. Each block of keys is packed once, with its values, and
// then serves every query that sees it. A loop over lanes that calls a function of the arithmetic is left for
// the compiler to vectorise, and would not be if it were unrolled first.
namespace lockstep::exact::cpu {
namespace {

/// A packed block is this, then each group of its keys, and then each group of its values' channels.
template <typename Tile>
struct alignas(64) KeyBlock {
  using KeyRun = typename Tile::KeyRun;
  using ValueRun = typename Tile::ValueRun;
  static constexpr int kKeyGroups = kDigitBlock / kGroupRows;
  static constexpr int kValueRuns = kDigitBlock / Tile::kDepth;

  static int64_t bytes(const DigitAttention& a) {
    return sizeof(KeyBlock) + sizeof(KeyRun) * kKeyGroups * divide_up(a.width, Tile::kDepth) +
           sizeof(ValueRun) * kValueRuns * divide_up(a.value_width, kGroupRows);
  }

  KeyRun* keys() { return reinterpret_cast<KeyRun*>(this + 1); }
  const KeyRun* keys() const { return reinterpret_cast<const KeyRun*>(this + 1); }
  /// Where a key has `key_runs`.
  ValueRun* values(int64_t key_runs) { return reinterpret_cast<ValueRun*>(keys() + kKeyGroups * key_runs); }
  const ValueRun* values(int64_t key_runs) const {
    return reinterpret_cast<const ValueRun*>(keys() + kKeyGroups * key_runs);
  }

  float key_steps[kDigitBlock];
  float value_steps[kDigitBlock];
};

/// Asks for kLanes rows from `first` on. A head's rows lie too far apart for the processor to guess the next.
LOCKSTEP_INLINE void fetch_rows(const Rows& rows, int64_t first) {
  for (int64_t row = first; row < smaller(first + kLanes, rows.count); ++row) {
    for (int64_t d = 0; d < rows.width; d += kMaxLanes)
      __builtin_prefetch(rows.data + row * rows.stride + d, 0, 2);
  }
}

/// Packs kLanes queries or keys, from `first_row` on, into the places from `first` on of `out`'s runs.
template <typename Tile, typename Run>
void pack_heads(const Rows& rows, int64_t first_row, float* steps, int first, Run* out) {
  const int64_t channels = round_up(rows.width, Tile::kDepth);
  fetch_rows(rows, first_row + kLanes);
  alignas(Floats) float values[kMaxDigitHeadWidth][kLanes];
  Ints peaks = {};
  each_channel(rows, first_row, channels, [&](int64_t d, Floats x) {
    store(values[d], x);
    peaks = larger(peaks, __builtin_bit_cast(Ints, x) & 0x7fffffff);
  });
  std::uint32_t largest[kLanes];
  store(largest, peaks);
  float factors[kLanes];
  std::int32_t squares[kLanes] = {};
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) factors[i] = row_scale(largest[i], kCoarseRange).factor;
  for (int64_t d = 0; d < rows.width; ++d) {
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) squares[i] += coarse_square(values[d][i], factors[i]);
  }
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    const RowScale scale = length_scale(largest[i], squares[i]);
    factors[i] = scale.factor;
    steps[i] = scale.step;
  }
  for (int64_t d = 0; d < channels; d += Tile::kDepth) {
    Raised<Tile::kDepth> raised;
    for (int k = 0; k < Tile::kDepth; ++k) {
#pragma GCC unroll 1
      for (int i = 0; i < kLanes; ++i)
        raised.lanes[k][i] = digit_bytes(values[d + k][i], factors[i]) ^ kRaise;
    }
    Tile::lay_out(raised, first, *out++);
  }
}

template <typename Tile>
void pack_block(const Rows& keys, const Rows& values, char* out) {
  auto& block = *reinterpret_cast<KeyBlock<Tile>*>(out);
  const int64_t key_runs = divide_up(keys.width, Tile::kDepth);
  for (int key = 0; key < kDigitBlock; key += kLanes) {
    fetch_rows(values, key);
    pack_heads<Tile>(keys, key, block.key_steps + key, key % kGroupRows,
                     block.keys() + key / kGroupRows * key_runs);
  }

  for (int run = 0; run < block.kValueRuns; ++run) {
    const int first_key = run * Tile::kDepth;
    float factors[Tile::kDepth];
    for (int k = 0; k < Tile::kDepth; ++k) {
      Ints peaks = {};
      for (int64_t d = 0; d < values.width; d += kLanes)
        peaks = larger(peaks, __builtin_bit_cast(Ints, channels_of(values, first_key + k, d)) & 0x7fffffff);
      const RowScale scale =
          row_scale(reduce(peaks, [](Ints a, Ints b) { return larger(a, b); }), kInputRange);
      factors[k] = scale.factor;
      block.value_steps[first_key + k] = scale.step;
    }
    for (int d = 0; d < round_up(values.width, kGroupRows); d += kLanes) {
      Raised<Tile::kDepth> raised;
      for (int k = 0; k < Tile::kDepth; ++k) {
        float x[kLanes];
        store(x, channels_of(values, first_key + k, d));
#pragma GCC unroll 1
        for (int i = 0; i < kLanes; ++i) raised.lanes[k][i] = digit_bytes(x[i], factors[k]) ^ kRaise;
      }
      Tile::lay_out(raised, d % kGroupRows, block.values(key_runs)[d / kGroupRows * block.kValueRuns + run]);
    }
  }
}

/// The state of one block of queries, as it goes through the blocks of keys. It lies in scratch memory, and
/// start() stands for a constructor.
template <typename Tile>
class DigitQueries {
  static_assert(kDigitBlock % kQueries == 0 && Tile::kDepth % kGroupRows == 0);

 public:
  void start(const DigitAttention& a, const Rows& queries, int64_t head) {
    key_runs_ = divide_up(a.width, Tile::kDepth);
    channels_ = round_up(a.value_width, kGroupRows);
    const SoftmaxStart start = softmax_start(a.sinks, head);
    for (int v = 0; v < kQueryVectors; ++v) {
      pack_heads<Tile>(queries, v * kLanes, steps_.lanes + v * kLanes, v * kLanes, queries_);
      steps_.set(v, steps_.get(v) * score_unit(a.scale, a.cap));
      peak_.set(v, splat(start.peak));
      for (int i = 0; i < kKeyLanes; ++i) totals_[i].set(v, splat(i == 0 ? start.total : 0.0F));
      for (int64_t d = 0; d < channels_; ++d) mixed_[d].set(v, Floats{});
    }
  }

  /// Takes in a block of keys, of which the first `earlier` come before every query.
  void visit(const DigitAttention& a, const Tile& tile, const KeyBlock<Tile>& block, int64_t earlier) {
    const int64_t count = smaller(kDigitBlock, round_up(earlier + kQueries, Tile::kDepth));
    const auto seen = [earlier, window = a.window](int v, int64_t j) {
      return sees(v, j - earlier) & ~sees(v, smaller(j - earlier + window, kQueries));
    };
    score(tile, block, count);
    if (a.cap > 0) cap(count, a.cap);
    if (earlier < count || earlier + kQueries > a.window) {
      // A hidden key leaves the peak alone. It may be NaN, as may its value, so its weight and share are set.
      each_score(count, [&](int v, int64_t j) {
        scores_[j].set(v, seen(v, j) ? scores_[j].get(v) : splat(-HUGE_VALF));
      });
      weigh(block, count, [&](int v, int64_t j, Floats x) { return seen(v, j) ? x : Floats{}; });
    } else {
      weigh(block, count, [](int /*v*/, int64_t /*j*/, Floats x) { return x; });
    }
    mix(tile, block, count);
  }

  void write(const Results& out) const { write_mixed(mixed_, totals_, kUnrotated, out); }

 private:
  template <typename Body>
  static LOCKSTEP_INLINE void each_score(int64_t count, Body body) {
    for (int64_t j = 0; j < count; ++j) {
      for (int v = 0; v < kQueryVectors; ++v) body(v, j);
    }
  }

  void score(const Tile& tile, const KeyBlock<Tile>& block, int64_t count) {
    const PerQuery steps = steps_;
    for (int64_t first = 0; first < count; first += kGroupRows) {
      GroupSums sums;
      tile.sums(block.keys() + first / kGroupRows * key_runs_, queries_, key_runs_, sums);
      for (int j = 0; j < kGroupRows; ++j) {
        const float key_step = block.key_steps[first + j];
#pragma GCC unroll 1
        for (int i = 0; i < kQueries; ++i)
          scores_[first + j].lanes[i] = score_value(sums.of[j][i], key_step, steps.lanes[i]);
      }
    }
  }

  void cap(int64_t count, float cap) {
    for (int64_t j = 0; j < count; ++j) {
      for (float& score : scores_[j].lanes) score = capped_score(score, cap);
    }
  }

  /// softmax_weight() of each lane.
  static LOCKSTEP_INLINE Floats weights_of(Floats exponents) {
    float x[kLanes];
    store(x, exponents);
#pragma GCC unroll 1
    for (float& value : x) value = softmax_weight(value);
    return load<Floats>(x);
  }

  /// Turns scores into the digits of their shares. `shown(vector, key, x)` is x, or zero where the key is
  /// hidden.
  template <typename Shown>
  void weigh(const KeyBlock<Tile>& block, int64_t count, Shown shown) {
    for (int v = 0; v < kQueryVectors; ++v) {
      Floats peaks[kKeyLanes];
      for (Floats& peak : peaks) peak = peak_.get(v);
      for (int64_t j = 0; j < count; j += kKeyLanes) {
        LOCKSTEP_UNROLL
        for (int i = 0; i < kKeyLanes; ++i) peaks[i] = larger(peaks[i], scores_[j + i].get(v));
      }
      Floats peak = peaks[0];
      for (const Floats other : peaks) peak = larger(peak, other);
      decay_.set(v, weights_of(peak_.get(v) - peak));
      peak_.set(v, peak);

      PerQuery masses[kKeyLanes];
      for (int i = 0; i < kKeyLanes; ++i) {
        Floats total = totals_[i].get(v) * decay_.get(v);
        Floats mass = {};
        for (int64_t j = i; j < count; j += kKeyLanes) {
          const Floats weight = weights_of(scores_[j].get(v) - peak);
          const Floats share = shown(v, j, weight * block.value_steps[j]);
          total += shown(v, j, weight);
          mass += share;
          scores_[j].set(v, share);
        }
        totals_[i].set(v, total);
        masses[i].set(v, mass);
      }
      pack_shares(v, fold_keys(masses, v), count);
    }
  }

  void pack_shares(int v, Floats mass, int64_t count) {
    float masses[kLanes];
    float factors[kLanes];
    store(masses, mass);
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) {
      const RowScale scale = share_scale(masses[i]);
      factors[i] = scale.factor;
      share_steps_.lanes[v * kLanes + i] = scale.step;
    }
    for (int64_t first = 0; first < count; first += Tile::kDepth) {
      Raised<Tile::kDepth> raised;
      for (int k = 0; k < Tile::kDepth; ++k) {
#pragma GCC unroll 1
        for (int i = 0; i < kLanes; ++i)
          raised.lanes[k][i] = raised_share(scores_[first + k].lanes[v * kLanes + i], factors[i]);
      }
      Tile::lay_out(raised, v * kLanes, shares_[first / Tile::kDepth]);
    }
  }

  void mix(const Tile& tile, const KeyBlock<Tile>& block, int64_t count) {
    const PerQuery decay = decay_;
    const PerQuery steps = share_steps_;
    for (int64_t first = 0; first < channels_; first += kGroupRows) {
      GroupSums sums;
      tile.sums(block.values(key_runs_) + first / kGroupRows * block.kValueRuns, shares_,
                count / Tile::kDepth, sums);
      for (int d = 0; d < kGroupRows; ++d) {
        float* mixed = mixed_[first + d].lanes;
#pragma GCC unroll 1
        for (int i = 0; i < kQueries; ++i)
          mixed[i] = mixed_value(mixed[i], decay.lanes[i], sums.of[d][i], steps.lanes[i]);
      }
    }
  }

  int64_t key_runs_;
  int64_t channels_;
  PerQuery steps_;
  PerQuery peak_;
  PerQuery decay_;  ///< The factor for what was summed under the peak before this block's.
  PerQuery share_steps_;
  PerQuery totals_[kKeyLanes];
  PerQuery scores_[kDigitBlock];  ///< And then shares.
  typename Tile::ShareRun shares_[kDigitBlock / Tile::kDepth];
  typename Tile::QueryRun queries_[kMaxDigitHeadWidth / Tile::kDepth];
  PerQuery mixed_[kMaxDigitHeadWidth];
};

template <typename Tile>
void attend_by_digits(const DigitAttention& a, const QueryRows& queries, const char* blocks, float* scratch,
                      float* out) {
  const Tile tile;
  auto& state = *reinterpret_cast<DigitQueries<Tile>*>(scratch);
  state.start(a, queries.rows, queries.head);
  for (int first = 0; first < kQueries; first += kLanes)
    fetch_rows({out, queries.rows.count, a.value_width, a.heads * a.value_width}, first);
  for (int64_t block = a.first_block(queries.first); block <= queries.first / kDigitBlock; ++block) {
    state.visit(a, tile, *reinterpret_cast<const KeyBlock<Tile>*>(blocks + block * KeyBlock<Tile>::bytes(a)),
                queries.first - block * kDigitBlock);
  }
  state.write({out, queries.rows.count, a.value_width, a.heads * a.value_width});
}

template <typename Tile>
constexpr HeadKernels kHeadKernels = {.query_block = kQueries,
                                      .scratch = sizeof(DigitQueries<Tile>) / sizeof(float),
                                      .block_bytes = KeyBlock<Tile>::bytes,
                                      .pack = pack_block<Tile>,
                                      .attend = attend_by_digits<Tile>};

}  // namespace
}  // namespace lockstep::exact::cpu
