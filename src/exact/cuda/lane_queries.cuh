#pragma once

#include "exact/cuda/digits.cuh"
#include "exact/cuda/packed_heads.cuh"

/// What the two kernels of attention in version 2 share: all that is not a product. In both, each of eight
/// warps has 16 of a job's queries, in the tensor cores' own register layout. A lane's value 4j + 2h + n
/// belongs to the query lane / 4 + 8h, and to the key or the channel 8j + 2 (lane % 4) + n.
namespace lockstep::exact::cuda {

inline constexpr int kLaneScores = kDigitBlock / 2;

/// A lane's digits of a block's shares, as the left side of a product takes them: for each place and each run
/// of 32 keys, four registers.
struct ShareDigits {
  uint32_t at[3][kDigitBlock / 32][4];
};

/// The running state of a lane's two queries.
template <int Channels>
class LaneQueries {
  static_assert(kKeyLanes == 8, "Each of a query's four lanes has two of the partial sums.");

 public:
  __device__ __forceinline__ LaneQueries(const DigitAttention& a, const Job& job, int warp,
                                         const Steps& steps)
      : token_(job.block * kDigitBlock + warp * 16 + threadIdx.x % 32 / 4) {
    const SoftmaxStart start = softmax_start(a.sinks, job.head);
    for (int h = 0; h < 2; ++h) {
      steps_[h] = steps.own[slot_of(token_ % kDigitBlock + 8 * h)] * score_unit(a.scale, a.cap);
      peaks_[h] = start.peak;
      totals_[h][0] = column() == 0 ? start.total : 0.0F;
      totals_[h][1] = 0;
    }
  }

  /// From the digit sums with one block's keys, which have these `steps`, to the digits of their shares.
  __device__ __forceinline__ void weigh(const DigitAttention& a, const int (&sums)[kLaneScores],
                                        const Steps& steps, int block, ShareDigits& digits) {
    float scores[kLaneScores];
    each_score(steps.own,
               [&](int v, float step) { scores[v] = score_value(sums[v], step, steps_[v / 2 % 2]); });
    if (a.cap > 0) {
#pragma unroll
      for (float& score : scores) score = capped_score(score, a.cap);
    }

    const int behind = token_ / kDigitBlock - block;
    const auto window = static_cast<uint32_t>(a.window);
    const int distance = token_ - block * kDigitBlock - column();
    const auto sees = [&](int v) {
      return static_cast<uint32_t>(distance + v / 2 % 2 * 8 - v / 4 * 8 - v % 2) < window;
    };
    float masses[2][2] = {};
    if (behind == 0 || static_cast<uint32_t>(behind + 1) * kDigitBlock > window) {
      // A hidden key leaves the peak alone. It may be NaN, as may its value, so its weight and share are set.
#pragma unroll
      for (int v = 0; v < kLaneScores; ++v) scores[v] = sees(v) ? scores[v] : -HUGE_VALF;
      share(scores, steps, masses, sees);
    } else {
      share(scores, steps, masses, [](int /*v*/) { return true; });
    }

    float factors[2];
    for (int h = 0; h < 2; ++h) {
      const RowScale scale = share_scale(fold_keys(masses[h]));
      factors[h] = scale.factor;
      share_steps_[h] = scale.step;
    }
#pragma unroll
    for (int r = 0; r < kLaneScores / 4; ++r) {
      const int h = r % 2;
      uint32_t raised[4];
      for (int i = 0; i < 4; ++i)
        raised[i] = raised_share(scores[r / 2 * 8 + i / 2 * 4 + 2 * h + i % 2], factors[h]);
      uint32_t places[3];
      gather_places(raised, places);
      for (int place = 0; place < 3; ++place)
        digits.at[place][r / 4][r % 4] = places[place] ^ (place > 0 ? 0x80808080 : 0);
    }
  }

  /// Takes in the digit sums of those shares with `Count` of a lane's values, from `first` on.
  template <int Count>
  __device__ __forceinline__ void mix(const int (&sums)[Count], int first = 0) {
#pragma unroll
    for (int v = 0; v < Count; ++v)
      mixed_[first + v] =
          mixed_value(mixed_[first + v], decays_[v / 2 % 2], sums[v], share_steps_[v / 2 % 2]);
  }

  __device__ __forceinline__ void store(const DigitAttention& a, const Job& job, float* out) const {
    const int first = job.slab * Channels + column();
    const int room = static_cast<int>(a.value_width) - first;
    const bool in_pairs =
        a.value_width % Channels == 0 && reinterpret_cast<uintptr_t>(out) % sizeof(float2) == 0;
    const float factors[2] = {kUnrotated / fold_keys(totals_[0]), kUnrotated / fold_keys(totals_[1])};
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      if (token_ + 8 * h >= a.tokens) break;
      float* row =
          out + ((job.batch * a.tokens + token_ + 8 * h) * a.heads + job.head) * a.value_width + first;
      const auto result = [&](int k) { return mixed_[k / 8 * 4 + 2 * h + k % 2] * factors[h]; };
      if (in_pairs) {
#pragma unroll
        for (int k = 0; k < Channels; k += 8)
          *reinterpret_cast<float2*>(row + k) = {result(k), result(k + 1)};
        continue;
      }
#pragma unroll
      for (int k = 0; k < Channels; ++k) {
        if (k % 8 < 2 && k < room) row[k] = result(k);
      }
    }
  }

 private:
  static __device__ __forceinline__ int column() { return threadIdx.x % 4 * 2; }

  /// Calls `body(v, step)` for each of a lane's scores, in the order of their keys.
  template <typename Body>
  static __device__ __forceinline__ void each_score(const float* steps, Body body) {
#pragma unroll
    for (int run = 0; run < kDigitBlock / 16; ++run) {
      const float4 loaded = reinterpret_cast<const float4*>(steps)[4 * run + threadIdx.x % 4];
      const Quad quad = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) body(8 * run + i, quad.at[i / 4 * 2 + i % 2]);
    }
  }

  /// fold() of a query's eight partial sums.
  static __device__ __forceinline__ float fold_keys(const float (&own)[2]) {
    float sums[2] = {own[0], own[1]};
    for (int half = 2; half > 0; half /= 2) {
      for (float& sum : sums) sum += __shfl_xor_sync(kAllLanes, sum, half);
    }
    return sums[0] + sums[1];
  }

  /// Raises the peaks, and turns scores into shares.
  template <typename Sees>
  __device__ __forceinline__ void share(float (&scores)[kLaneScores], const Steps& steps,
                                        float (&masses)[2][2], Sees sees) {
    float peaks[4] = {peaks_[0], peaks_[0], peaks_[1], peaks_[1]};
#pragma unroll
    for (int v = 0; v < kLaneScores; ++v) peaks[v % 4] = fmaxf(peaks[v % 4], scores[v]);
    for (int h = 0; h < 2; ++h) {
      float peak = fmaxf(peaks[2 * h], peaks[2 * h + 1]);
      for (int half = 2; half > 0; half /= 2) peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, half));
      decays_[h] = softmax_weight(peaks_[h] - peak);
      peaks_[h] = peak;
      for (float& total : totals_[h]) total *= decays_[h];
    }
    each_score(steps.of_values, [&](int v, float step) {
      const int h = v / 2 % 2;
      const float weight = softmax_weight(scores[v] - peaks_[h]);
      scores[v] = sees(v) ? weight * step : 0.0F;
      if (sees(v)) totals_[h][v % 2] += weight;
      masses[h][v % 2] += scores[v];
    });
  }

  int token_;  ///< Of the first query.
  float steps_[2];
  float peaks_[2];
  float totals_[2][2];
  float decays_[2];  ///< The factor for what was summed under the peak before this block's.
  float share_steps_[2];
  float mixed_[Channels / 2] = {};
};

}  // namespace lockstep::exact::cuda
