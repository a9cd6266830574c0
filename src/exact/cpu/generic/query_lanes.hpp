#pragma once

#include "exact/cpu/generic/vectors.hpp"

// Both versions of attention keep a query in each lane. Every sum then runs down one lane in the reference's
// order, and the causal edge is a mask.
namespace lockstep::exact::cpu {
namespace {

inline constexpr int kQueryVectors = 2;
inline constexpr int kQueries = kQueryVectors * kLanes;

/// One number for each query of a block.
struct PerQuery {
  LOCKSTEP_INLINE Floats get(int vector) const { return load<Floats>(lanes + vector * kLanes); }
  LOCKSTEP_INLINE void set(int vector, Floats value) { store(lanes + vector * kLanes, value); }

  alignas(Floats) float lanes[kQueries];
};

template <int... Lane>
LOCKSTEP_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Ints{Lane...};
}

/// The lanes of a vector whose queries may see a key, which is counted from the block's first query.
LOCKSTEP_INLINE Ints sees(int vector, int64_t key) {
  return lane_numbers(kEachLane) >= splat(static_cast<std::int32_t>(key) - vector * kLanes);
}

/// kLanes channels of a row from `d` on. What lies past the edges is zero.
LOCKSTEP_INLINE Floats channels_of(const Rows& rows, int64_t row, int64_t d) {
  return row < rows.count && d < rows.width ? load_first(rows.data + row * rows.stride + d, rows.width - d)
                                            : Floats{};
}

/// Calls `take(channel, vector)` with each channel of kLanes rows from `first_row` on, a row in each lane, up
/// to `channels`, which is a multiple of kLanes.
template <typename Take>
LOCKSTEP_INLINE void each_channel(const Rows& rows, int64_t first_row, int64_t channels, Take take) {
  for (int64_t d = 0; d < channels; d += kLanes) {
    Floats square[kLanes];
    if (first_row + kLanes <= rows.count && d + kLanes <= rows.width) {
      for (int i = 0; i < kLanes; ++i)
        square[i] = load<Floats>(rows.data + (first_row + i) * rows.stride + d);
    } else {
      for (int i = 0; i < kLanes; ++i) square[i] = channels_of(rows, first_row + i, d);
    }
    transpose(square);
    for (int i = 0; i < kLanes; ++i) take(d + i, square[i]);
  }
}

/// fold() of the kKeyLanes partial sums of a vector of queries.
LOCKSTEP_INLINE Floats fold_keys(const PerQuery* sums, int vector) {
  Floats partial[kKeyLanes];
  for (int i = 0; i < kKeyLanes; ++i) partial[i] = sums[i].get(vector);
  for (int half = kKeyLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partial[i] += partial[i + half];
  }
  return partial[0];
}

/// Where a block of queries leaves its results: `count` rows of `width`.
struct Results {
  float* data;
  int64_t count;
  int64_t width;
  int64_t stride;
};

/// Writes each query's channels, times `unit` over its total.
inline void write_mixed(const PerQuery* mixed, const PerQuery* totals, float unit, const Results out) {
  for (int v = 0; v * kLanes < out.count; ++v) {
    const Floats factor = unit / fold_keys(totals, v);
    for (int64_t d = 0; d < out.width; d += kLanes) {
      Floats square[kLanes];
      for (int i = 0; i < kLanes; ++i) square[i] = mixed[d + i].get(v) * factor;
      transpose(square);
      for (int64_t i = 0; i < smaller(kLanes, out.count - v * kLanes); ++i)
        store_first(out.data + (v * kLanes + i) * out.stride + d, square[i], out.width - d);
    }
  }
}

}  // namespace
}  // namespace lockstep::exact::cpu
