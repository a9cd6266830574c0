// Attention in version 2 on Hopper. One block stays on each multiprocessor. Its first warpgroup takes jobs
// and feeds a ring of slots in shared memory with keys and values in turn, and the other two have 64 queries
// each.
//
// A digit sum has one accumulator, which is shifted up a place between its three parts. The two warpgroups
// run freely: making them take turns at the softmax was 5% to 19% slower.
//
// Other GPUs load this file as PTX in which the kernel only traps.

#include "exact/cuda/hopper.cuh"
#include "exact/cuda/lane_queries.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kThreads = 3 * kGroupThreads;

/// A block of queries or keys. A slab of values takes the place of the tiles, and is as large.
template <int Width>
struct Slot {
  Steps steps;
  char tiles[Width / kTileDepth * kTileBytes];
};

template <int Width>
struct Shared {
  static constexpr int kSlots = Width == kTileDepth ? 6 : 3;

  Slot<Width> queries;
  Slot<Width> slots[kSlots];
  Barrier filled[kSlots];
  Barrier emptied[kSlots];
  Barrier job_given;
  Barrier job_scored;
  Job job;  ///< A block of -1 says that none is left.
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
/// Each of them reads the job and the steps, so each says when it has done.
constexpr int kWorkingThreads = 2 * kGroupThreads;

template <int Width>
__device__ __forceinline__ void feed(Shared<Width>& shared, const DigitAttention& a,
                                     const PackedHeads& packed) {
  Turn<Shared<Width>::kSlots> turn;
  const auto fill = [&](void* to, const char* from, int bytes) {
    shared.emptied[turn.slot].wait(turn.lap ^ 1);
    shared.filled[turn.slot].arrive_expecting(bytes);
    shared.filled[turn.slot].copy(to, from, bytes);
    turn.advance();
  };
  for (uint32_t parity = 1;; parity ^= 1) {
    const int index = atomicAdd(packed.taken(), 1);
    const Job job = packed.job(a, index);
    shared.job_scored.wait(parity);
    if (index >= packed.jobs) break;
    shared.job = job;
    shared.job_given.arrive_expecting(sizeof shared.queries);
    shared.job_given.copy(&shared.queries, packed.queries(job.batch, job.head, job.block),
                          sizeof shared.queries);
    for (int block = job.first_block; block <= job.block; ++block) {
      fill(&shared.slots[turn.slot], packed.keys(job.batch, job.key_head, block), sizeof shared.queries);
      fill(shared.slots[turn.slot].tiles, packed.values(job.batch, job.key_head, block, 0),
           sizeof shared.queries.tiles);
    }
  }
  shared.job.block = -1;
  shared.job_given.arrive();
}

/// `start(a_place, b_place, run, adds)` starts the product of 32 terms' digits in two places. It overwrites
/// `sums` unless `adds`.
template <int Runs, int Count, typename Start>
__device__ __forceinline__ void digit_sums(int (&sums)[Count], Start start) {
#pragma unroll
  for (int level = 0; level < 3; ++level) {
    if (level > 0) {
#pragma unroll
      for (int& sum : sums) sum *= 256U;
    }
    settle(sums);
    open_products();
#pragma unroll
    for (int run = 0; run < Runs; ++run) {
#pragma unroll
      for (int place = 0; place <= level; ++place) start(place, level - place, run, level + run > 0);
    }
    close_products();
    await_products<0>();
    settle(sums);
  }
}

/// Of a run of 32 terms in one place, from the first tile's descriptor. Planes have `Rows` rows.
template <int Rows>
__device__ __forceinline__ std::uint64_t digits_at(std::uint64_t tiles, int place, int run) {
  return tiles + ((run / 2 * 3 + place) * Rows * kTileDepth + run % 2 * 32) / 16;
}

template <int Width>
__device__ __forceinline__ void work(Shared<Width>& shared, const DigitAttention& a, int warp, float* out) {
  const int group = warp / 4;
  const std::uint64_t query_tiles =
      matrix_descriptor(shared_address(shared.queries.tiles) + group * 64 * kTileDepth);
  Turn<Shared<Width>::kSlots> turn;
  const auto await_tiles = [&] {
    shared.filled[turn.slot].wait(turn.lap);
    return matrix_descriptor(shared_address(shared.slots[turn.slot].tiles));
  };
  const auto release_tiles = [&] {
    shared.emptied[turn.slot].arrive();
    turn.advance();
  };

  for (uint32_t parity = 0;; parity ^= 1) {
    shared.job_given.wait(parity);
    const Job job = shared.job;
    if (job.block < 0) break;
    LaneQueries<Width> queries(a, job, warp, shared.queries.steps);
    for (int block = job.first_block; block <= job.block; ++block) {
      int scores[kLaneScores];
      const std::uint64_t keys = await_tiles();
      digit_sums<Width / 32>(scores, [&](int a_place, int b_place, int run, bool adds) {
        start_product(scores, digits_at<kTileRows>(query_tiles, a_place, run),
                      digits_at<kTileRows>(keys, b_place, run), adds);
      });
      if (block == job.block) shared.job_scored.arrive();

      settle(scores);
      ShareDigits shares;
      queries.weigh(a, scores, shared.slots[turn.slot].steps, block, shares);
#pragma unroll
      for (int i = 0; i < 3 * kDigitBlock / 32; ++i) settle(shares.at[i % 3][i / 3]);
      release_tiles();

      int mixed[Width / 2];
      const std::uint64_t values = await_tiles();
      digit_sums<kDigitBlock / 32>(mixed, [&](int a_place, int b_place, int run, bool adds) {
        start_product(mixed, shares.at[a_place][run], digits_at<Width>(values, b_place, run), adds);
      });
      release_tiles();
      queries.mix(mixed);
    }
    queries.store(a, job, out);
  }
}
#endif

template <int Width>
__global__ void __launch_bounds__(kThreads, 1)
    attend_kernel(DigitAttention a, PackedHeads packed, float* out) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char memory[];
  auto& shared = *reinterpret_cast<Shared<Width>*>(memory);
  if (threadIdx.x == 0) {
    for (Barrier& barrier : shared.filled) barrier.init(1);
    for (Barrier& barrier : shared.emptied) barrier.init(kWorkingThreads);
    shared.job_given.init(1);
    shared.job_scored.init(kWorkingThreads);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();

  const int warp = uniform(threadIdx.x / 32);
  if (warp < 4) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == 0) feed(shared, a, packed);
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    work(shared, a, warp - 4, out);
  }
#else
  __trap();
#endif
}

template <int Width>
void run(const DigitAttention& a, const PackedHeads& packed, int multiprocessors, float* out) {
  launch<sizeof(Shared<Width>), kSharedOnHopper>(attend_kernel<Width>, min(packed.jobs, multiprocessors),
                                                 kThreads, a, packed, out);
}

}  // namespace

void attend_wgmma(const DigitAttention& a, const PackedHeads& packed, int multiprocessors, float* out) {
  (packed.channels == kTileDepth ? run<kTileDepth> : run<kWidestOnHopper>)(a, packed, multiprocessors, out);
}

}  // namespace lockstep::exact::cuda
