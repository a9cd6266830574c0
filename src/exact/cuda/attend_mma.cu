// Attention in version 2 through mma.sync, for heads of any width. A thread block does one job. Two stages of
// shared memory take turns: each holds 64 channels of the queries and of a block's keys, or a slab of its
// values.

#include "exact/cuda/lane_queries.cuh"
#include "exact/cuda/mma.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kStageBytes = 2 * kTileBytes;

template <int Bytes>
__device__ __forceinline__ void fetch(char* to, const char* from) {
#pragma unroll
  for (int chunk = 0; chunk < Bytes; chunk += kThreads * 16)
    start_copy<16>(to + chunk + threadIdx.x * 16, from + chunk + threadIdx.x * 16);
}

/// The digits of 16 rows by 32 columns of a tile, in one place.
__device__ __forceinline__ uint4 load_digits(const char* plane, int first_row, int column) {
  return load_matrices(plane + first_row * kTileDepth +
                       plane_offset(threadIdx.x % 16, column + (threadIdx.x & 16)));
}

/// Adds to eight of a lane's digit sums what 64 terms give: those of `a`, with 16 rows of a tile.
__device__ __forceinline__ void add_sums(int* sums, const uint4 (&a)[3][2], const char* tile, int plane_bytes,
                                         int first_row) {
  int parts[3][8] = {};
#pragma unroll
  for (int run = 0; run < 2; ++run) {
#pragma unroll
    for (int place = 0; place < 3; ++place) {
      const uint4 b = load_digits(tile + place * plane_bytes, first_row, 32 * run);
#pragma unroll
      for (int level = place; level < 3; ++level) multiply(parts[level], a[level - place][run], b);
    }
  }
#pragma unroll
  for (int v = 0; v < 8; ++v)
    sums[v] = static_cast<int>((parts[0][v] * 256U + parts[1][v]) * 256U + parts[2][v] + sums[v]);
}

template <int Channels>
__global__ void __launch_bounds__(kThreads) attend_kernel(DigitAttention a, PackedHeads packed, float* out) {
  constexpr int plane_bytes = Channels * kTileDepth;
  extern __shared__ __align__(128) char stages[];
  const Job job = packed.job(a, blockIdx.x);
  const int warp = threadIdx.x / 32;
  const char* query_block = packed.queries(job.batch, job.head, job.block);
  char* ready = stages;
  char* coming = stages + kStageBytes;
  const auto fetch_keys = [&](int block, int tile) {
    const int at = sizeof(Steps) + tile * kTileBytes;
    fetch<kTileBytes>(coming, query_block + at);
    fetch<kTileBytes>(coming + kTileBytes, packed.keys(job.batch, job.key_head, block) + at);
  };
  const auto next_stage = [&] {
    finish_copies();
    char* spent = ready;
    ready = coming;
    coming = spent;
  };

  fetch_keys(job.first_block, 0);
  LaneQueries<Channels> queries(a, job, warp, *reinterpret_cast<const Steps*>(query_block));
  for (int block = job.first_block; block <= job.block; ++block) {
    int sums[kLaneScores] = {};
    for (int tile = 0; tile < packed.depth; ++tile) {
      next_stage();
      if (tile + 1 < packed.depth) {
        fetch_keys(block, tile + 1);
      } else {
        fetch<6 * plane_bytes>(coming, packed.values(job.batch, job.key_head, block, job.slab));
      }
      uint4 digits[3][2];
#pragma unroll
      for (int i = 0; i < 6; ++i)
        digits[i / 2][i % 2] = load_digits(ready + i / 2 * kPlaneBytes, warp * 16, i % 2 * 32);
#pragma unroll
      for (int key = 0; key < kDigitBlock; key += 16)
        add_sums(sums + key / 2, digits, ready + kTileBytes, kPlaneBytes, key);
    }
    ShareDigits shares;
    queries.weigh(a, sums, *reinterpret_cast<const Steps*>(packed.keys(job.batch, job.key_head, block)),
                  block, shares);

    next_stage();
    if (block < job.block) fetch_keys(block + 1, 0);
#pragma unroll
    for (int channel = 0; channel < Channels; channel += 16) {
      int mixed[8] = {};
#pragma unroll
      for (int tile = 0; tile < 2; ++tile) {
        uint4 digits[3][2];
#pragma unroll
        for (int i = 0; i < 6; ++i) {
          const uint32_t* run = shares.at[i / 2][2 * tile + i % 2];
          digits[i / 2][i % 2] = {run[0], run[1], run[2], run[3]};
        }
        add_sums(mixed, digits, ready + tile * 3 * plane_bytes, plane_bytes, channel);
      }
      queries.mix(mixed, channel / 2);
    }
  }
  queries.store(a, job, out);
}

}  // namespace

void attend_mma(const DigitAttention& a, const PackedHeads& packed, float* out) {
  launch<2 * kStageBytes>(
      packed.channels == kTileDepth ? attend_kernel<kTileDepth> : attend_kernel<kTileRows>, packed.jobs,
      kThreads, a, packed, out);
}

}  // namespace lockstep::exact::cuda
