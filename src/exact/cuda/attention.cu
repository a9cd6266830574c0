// Causal attention in float32 fused multiply-adds, one block of 64 keys at a time.
//
// A thread block takes 16 Bands queries of one head. Each of its 16 teams of eight threads has one query in
// every band of 16, so that all warps have the same work and what lies above the diagonal is known, and left
// out, at compile time. A team's threads share out a block's keys, and then the columns of the result.

#include "exact/cuda/async_copy.cuh"
#include "exact/cuda/warp.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kTeams = 16;
constexpr int kThreads = kTeams * kKeyLanes;
constexpr int kThreadKeys = kKeyBlock / kKeyLanes;

/// The padding of each row spreads a warp's reads over the banks. Without `Overlap`, the values take the
/// place of the keys, and no copy runs behind the sums.
template <int Width, int Bands, bool Overlap>
struct Shared {
  using Values = float[kKeyBlock][Width];
  __device__ __forceinline__ Values& values() { return *reinterpret_cast<Values*>(&blocks[Overlap ? 1 : 0]); }
  __device__ __forceinline__ auto& keys() { return blocks[0]; }

  float queries[kTeams * Bands][Width + 4];
  float blocks[Overlap ? 2 : 1][kKeyBlock][Width + 4];
  float weights[kTeams * Bands][kKeyBlock + 8];
};

__device__ __forceinline__ Quad read_quad(const float* at) {
  const float4 v = *reinterpret_cast<const float4*>(at);
  return {v.x, v.y, v.z, v.w};
}

/// Starts to copy tokens from `first` on. What lies past the last token or the head's width becomes zero.
template <int Width, int Count, int Stride>
__device__ __forceinline__ void fetch(float (&to)[Count][Stride], const float* head, int64_t stride,
                                      int first, const Attention& a) {
  const auto copy = [&](auto size) {
    constexpr int Size = decltype(size)::value;
#pragma unroll 4
    for (int i = threadIdx.x; i < Count * Width / Size; i += kThreads) {
      const int row = i / (Width / Size);
      const int column = i % (Width / Size) * Size;
      const bool present = first + row < static_cast<int>(a.tokens) && column < static_cast<int>(a.width);
      start_copy<4 * Size>(&to[row][column], present ? head + (first + row) * stride + column : head,
                           present);
    }
  };
  if ((reinterpret_cast<uintptr_t>(head) / sizeof(float) | stride | a.width) % 4 == 0) {
    copy(std::integral_constant<int, 4>());
  } else {
    copy(std::integral_constant<int, 1>());
  }
}

/// One thread's part of the running state. In its methods, `Lead` is how far the first query lies past the
/// block's first key; at kKeyBlock or more, every query sees every key.
template <int Width, int Bands, bool Overlap>
class Queries {
 public:
  __device__ __forceinline__ explicit Queries(Shared<Width, Bands, Overlap>& shared) : shared_(shared) {
    for (float& peak : peak_) peak = -FLT_MAX;
  }

  /// Scores the block's keys, and leaves their weights in shared memory.
  template <int Lead>
  __device__ __forceinline__ void weigh(float scale) {
    float scores[Bands][kThreadKeys] = {};
#pragma unroll 1
    for (int d = 0; d < Width; d += 4) {
      Quad keys[kThreadKeys];
#pragma unroll
      for (int c = 0; c < kThreadKeys; ++c) keys[c] = read_quad(&shared_.keys()[c * kKeyLanes + lane_][d]);
#pragma unroll
      for (int r = 0; r < Bands; ++r) {
        const Quad query = read_quad(&shared_.queries[r * kTeams + team_][d]);
#pragma unroll
        for (int n = 0; n < 4 * kThreadKeys; ++n) {
          const int c = n % kThreadKeys;
          if (any_sees(Lead, r, c * kKeyLanes))
            scores[r][c] = fmaf(query.at[n / kThreadKeys], keys[c].at[n / kThreadKeys], scores[r][c]);
        }
      }
    }

#pragma unroll
    for (int r = 0; r < Bands; ++r) {
      if (!any_sees(Lead, r, 0)) continue;
      float peak = peak_[r];
#pragma unroll
      for (int c = 0; c < kThreadKeys; ++c) {
        const bool seen =
            all_see(Lead, r, c * kKeyLanes + kKeyLanes - 1) || sees(Lead, r, c * kKeyLanes + lane_);
        scores[r][c] = seen ? scores[r][c] * scale : -HUGE_VALF;
        if (any_sees(Lead, r, c * kKeyLanes)) peak = fmaxf(peak, scores[r][c]);
      }
      for (int half = 1; half < kKeyLanes; half *= 2)
        peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, half));
      const float decay = bounded_exp(peak_[r] - peak);
      peak_[r] = peak;
      total_[r] *= decay;
#pragma unroll
      for (int n = 0; n < 4 * kQuads; ++n) mixed_[r][n / 4].at[n % 4] *= decay;
#pragma unroll
      for (int c = 0; c < kThreadKeys; ++c) {
        if (!any_sees(Lead, r, c * kKeyLanes)) continue;
        const float weight = bounded_exp(scores[r][c] - peak);
        total_[r] += weight;
        shared_.weights[r * kTeams + team_][c * kKeyLanes + lane_] = weight;
      }
    }
  }

  /// Adds the block's values, by their weights.
  template <int Lead>
  __device__ __forceinline__ void mix() {
    constexpr int run = Lead >= kKeyBlock ? kKeyBlock : kTeams;
#pragma unroll
    for (int start = 0; start < kKeyBlock; start += run) {
#pragma unroll 1
      for (int j = start; j < start + run; j += 4) {
        Quad values[4][kQuads];
#pragma unroll
        for (int n = 0; n < 4 * kQuads; ++n)
          values[n / kQuads][n % kQuads] = read_quad(&shared_.values()[j + n / kQuads][column(n % kQuads)]);
#pragma unroll
        for (int r = 0; r < Bands; ++r) {
          if (!any_sees(Lead, r, start)) continue;
          const Quad weights = read_quad(&shared_.weights[r * kTeams + team_][j]);
#pragma unroll
          for (int key = 0; key < 4; ++key) {
            // A later value is skipped, not multiplied by zero: it may be infinite.
            if (!all_see(Lead, r, start + run - 1) && !sees(Lead, r, j + key)) continue;
#pragma unroll
            for (int n = 0; n < 4 * kQuads; ++n) {
              float& mixed = mixed_[r][n / 4].at[n % 4];
              mixed = fmaf(weights.at[key], values[key][n / 4].at[n % 4], mixed);
            }
          }
        }
      }
    }
  }

  /// `out` is the head's row for the block's first query, of which `count` are real.
  __device__ __forceinline__ void store(float* out, int64_t stride, int64_t count, int64_t width) {
#pragma unroll
    for (int r = 0; r < Bands; ++r) {
      for (int half = kKeyLanes / 2; half > 0; half /= 2)
        total_[r] += __shfl_xor_sync(kAllLanes, total_[r], half);
      const float reciprocal = 1.0F / total_[r];
#pragma unroll
      for (int q = 0; q < kQuads; ++q) {
        for (float& value : mixed_[r][q].at) value *= reciprocal;
        if (r * kTeams + team_ < count)
          store_quad(out + (r * kTeams + team_) * stride, column(q), width, mixed_[r][q]);
      }
    }
  }

 private:
  static constexpr int kQuads = Width / (4 * kKeyLanes);

  static __device__ constexpr bool any_sees(int lead, int band, int key) {
    return key < lead + (band + 1) * kTeams;
  }
  static __device__ constexpr bool all_see(int lead, int band, int key) {
    return key <= lead + band * kTeams;
  }
  __device__ __forceinline__ bool sees(int lead, int band, int key) const {
    return key <= lead + band * kTeams + team_;
  }
  __device__ __forceinline__ int column(int quad) const { return (quad * kKeyLanes + lane_) * 4; }

  Shared<Width, Bands, Overlap>& shared_;
  const int team_ = threadIdx.x / kKeyLanes;
  const int lane_ = threadIdx.x % kKeyLanes;
  float peak_[Bands];
  float total_[Bands] = {};
  Quad mixed_[Bands][kQuads] = {};
};

/// Calls `body` with `lead` as a constant. Below kKeyBlock, it is one of few values.
template <int Rows, int Lead = (Rows > kKeyBlock ? kKeyBlock - Rows : 0), typename Body>
__device__ __forceinline__ void with_lead(int lead, Body body) {
  if (Lead >= kKeyBlock || lead == Lead) {
    body(std::integral_constant<int, Lead>());
  } else if constexpr (Lead < kKeyBlock) {
    with_lead<Rows, Lead + (Rows < kKeyBlock ? Rows : kKeyBlock)>(lead, body);
  }
}

/// Starts a copy before the work, or else once all threads have done with what it overwrites.
template <bool Overlap, typename Copy, typename Work>
__device__ __forceinline__ void copy_and_work(Copy copy, Work work) {
  if constexpr (Overlap) copy();
  work();
  if constexpr (!Overlap) {
    __syncthreads();
    copy();
  }
}

template <int Width, int Bands, bool Overlap>
__global__ void __launch_bounds__(kThreads) attention_kernel(Attention a, float* out) {
  constexpr int rows = kTeams * Bands;
  extern __shared__ __align__(16) char memory[];
  auto& shared = *reinterpret_cast<Shared<Width, Bands, Overlap>*>(memory);
  const int tiles = static_cast<int>(divide_up(a.tokens, rows));
  const int heads = static_cast<int>(a.heads);
  const int first = (tiles - 1 - blockIdx.x % tiles) * rows;  // The longest go first.
  const int head = blockIdx.x / tiles % heads;
  const int batch = blockIdx.x / tiles / heads;
  const int key_head = head / (heads / static_cast<int>(a.key_heads));
  const float* keys = a.keys.at(batch, key_head, 0);
  const float* values = a.values.at(batch, key_head, 0);
  const int end = min(first + rows, static_cast<int>(a.tokens));

  fetch<Width>(shared.queries, a.queries.at(batch, head, 0), a.queries.token_stride, first, a);
  fetch<Width>(shared.keys(), keys, a.keys.token_stride, 0, a);
  Queries<Width, Bands, Overlap> queries(shared);
  for (int key = 0; key < end; key += kKeyBlock) {
    const auto weigh = [&] {
      with_lead<rows>(first - key,
                      [&](auto lead) { queries.template weigh<decltype(lead)::value>(a.scale); });
    };
    const auto mix = [&] {
      with_lead<rows>(first - key, [&](auto lead) { queries.template mix<decltype(lead)::value>(); });
    };
    // The values arrive while the keys are scored, and the next keys while the values are mixed.
    finish_copies();
    copy_and_work<Overlap>([&] { fetch<Width>(shared.values(), values, a.values.token_stride, key, a); },
                           weigh);
    finish_copies();
    copy_and_work<Overlap>(
        [&] {
          if (key + kKeyBlock < end)
            fetch<Width>(shared.keys(), keys, a.keys.token_stride, key + kKeyBlock, a);
        },
        mix);
  }
  queries.store(out + ((batch * a.tokens + first) * heads + head) * a.width, heads * a.width, end - first,
                a.width);
}

template <int Width, int Bands, bool Overlap, size_t Limit = kSharedOnAnyGpu>
void run(const Attention& a, float* out) {
  launch<sizeof(Shared<Width, Bands, Overlap>), Limit>(
      attention_kernel<Width, Bands, Overlap>, a.batch * a.heads * divide_up(a.tokens, kTeams * Bands),
      kThreads, a, out);
}

}  // namespace

void attention(const Attention& a, bool on_hopper, float* out) {
  if (a.width <= 64) return on_hopper ? run<64, 8, true, kSharedOnHopper>(a, out) : run<64, 4, true>(a, out);
  if (a.width <= 128) return run<128, 2, true>(a, out);
  on_hopper ? run<kMaxHeadWidth, 1, true, kSharedOnHopper>(a, out) : run<kMaxHeadWidth, 1, false>(a, out);
}

}  // namespace lockstep::exact::cuda
