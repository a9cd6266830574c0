// The six digit products on Hopper. One block stays on each multiprocessor, with four warpgroups. Two
// multiply 64 rows each. One feeds them through a ring of stages in shared memory, running ahead into the
// next tile. The last finishes a tile's outputs while the next tile is multiplied.
//
// No other GPU, not even a later one, has these instructions. Each still loads this file, as PTX in which the
// kernel only traps.

#include "exact/cuda/hopper.cuh"
#include "exact/cuda/mma.cuh"
#include "exact/cuda/product.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kStages = 3;
constexpr int kThreads = 4 * kGroupThreads;
/// A warp finishes the rows of two that multiply.
constexpr int kStripRows = 32;
constexpr int kStrips = kTileRows / kStripRows;

struct Stage {
  char inputs[kTileBytes];
  char weights[kTileBytes];
};

struct Shared {
  Stage stages[kStages];
  SumRow tile[kTileRows];
  Barrier filled[kStages];
  Barrier emptied[kStages];
  Barrier summed[kStrips];
  Barrier finished[kStrips];
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int kMultiplyingWarps = 8;

template <typename Operands>
__device__ __forceinline__ void feed(Shared& shared, const Operands& factors) {
  Turn<kStages> turn;
  for (int tile = blockIdx.x; tile < factors.tiles(); tile += gridDim.x) {
    const int2 bands = bands_of(factors, tile);
    const char* inputs = factors.inputs.tile(bands.x, 0);
    const char* weights = factors.for_band(bands.x).weights.tile(bands.y, 0);
#pragma unroll 1
    for (int k = 0; k < factors.inputs.depth; ++k, turn.advance()) {
      Barrier& filled = shared.filled[turn.slot];
      shared.emptied[turn.slot].wait(turn.lap ^ 1);
      filled.arrive_expecting(sizeof(Stage));
      filled.copy(shared.stages[turn.slot].inputs, inputs + k * kTileBytes, kTileBytes);
      filled.copy(shared.stages[turn.slot].weights, weights + k * kTileBytes, kTileBytes);
    }
  }
}

/// The products of one stage, for a warp's rows. They replace the sums unless `adds`. While a warpgroup waits
/// for them, the other one keeps the tensor cores busy.
__device__ __forceinline__ void multiply_stage(Sums& sums, const Stage& stage, int warp, bool adds) {
  const std::uint64_t inputs = matrix_descriptor(shared_address(stage.inputs) + warp / 4 * 64 * kTileDepth);
  const std::uint64_t weights = matrix_descriptor(shared_address(stage.weights));
#pragma unroll
  for (int column = 0; column < kTileDepth; column += 32, adds = true) {
    const auto a = [&](int place) { return inputs + (place * kPlaneBytes + column) / 16; };
    const auto b = [&](int place) { return weights + (place * kPlaneBytes + column) / 16; };
    // Power sets the pace, and it takes less to read the leading digits once. No others fit in the registers.
    const uint4 loaded =
        load_matrices(stage.inputs + plane_offset(warp * 16 + threadIdx.x % 16, column + (threadIdx.x & 16)));
    const uint32_t leading[4] = {loaded.x, loaded.y, loaded.z, loaded.w};
    open_products();
    start_product(sums.high, leading, b(0), adds);
    start_product(sums.middle, leading, b(1), adds);
    start_product(sums.low, leading, b(2), adds);
    start_product(sums.middle, a(1), b(0));
    start_product(sums.low, a(1), b(1));
    start_product(sums.low, a(2), b(0));
    close_products();
    await_products<0>();
  }
}

__device__ __forceinline__ void multiply(Shared& shared, const Factors& factors, int warp) {
  Turn<kStages> turn;
  Sums sums = {};
  uint32_t parity = 1;
  for (int tile = blockIdx.x; tile < factors.tiles(); tile += gridDim.x, parity ^= 1) {
#pragma unroll 1
    for (int k = 0; k < factors.inputs.depth; ++k, turn.advance()) {
      shared.filled[turn.slot].wait(turn.lap);
      multiply_stage(sums, shared.stages[turn.slot], warp, k > 0);
      shared.emptied[turn.slot].arrive();
    }
    settle(sums.high);
    settle(sums.middle);
    settle(sums.low);
    shared.finished[warp / 2].wait(parity);
    sums.store(shared.tile + warp * 16);
    shared.summed[warp / 2].arrive();
  }
}

template <typename Operands, typename Epilogue>
__device__ __forceinline__ void finish(Shared& shared, const Operands& factors, const Epilogue& epilogue,
                                       int own) {
  uint32_t parity = 0;
  for (int tile = blockIdx.x; tile < factors.tiles(); tile += gridDim.x, parity ^= 1) {
    const int2 bands = bands_of(factors, tile);
    const Strip strip(factors.for_band(bands.x), bands, shared.tile, own * kStripRows, kStripRows);
    epilogue.prepare(strip);
    shared.summed[own].wait(parity);
    epilogue.take(strip);
    __syncwarp();
    shared.finished[own].arrive();
  }
}
#endif

template <typename Operands, typename Epilogue>
__global__ void __launch_bounds__(kThreads, 1) product_kernel(Operands factors, Epilogue epilogue) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // The swizzle is a function of the address, so a tile must start where its pattern does.
  extern __shared__ __align__(1024) char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    for (Barrier& barrier : shared.filled) barrier.init(1);
    for (Barrier& barrier : shared.emptied) barrier.init(32 * kMultiplyingWarps);
    for (Barrier& barrier : shared.summed) barrier.init(2 * 32);
    for (Barrier& barrier : shared.finished) barrier.init(32);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();

  // The three kinds of warp share out every register of the multiprocessor.
  const int warp = uniform(threadIdx.x / 32);
  if (warp < kMultiplyingWarps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
    multiply(shared, factors, warp);
  } else if (warp < kMultiplyingWarps + kStrips) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    finish(shared, factors, epilogue, warp - kMultiplyingWarps);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (threadIdx.x == kThreads - kGroupThreads) feed(shared, factors);
  }
#else
  __trap();
#endif
}

}  // namespace

bool has_wgmma() {
  cudaFuncAttributes loaded{};
  check(cudaFuncGetAttributes(&loaded, product_kernel<Factors, StoreOutputs>));
  return loaded.ptxVersion != 80;
}

template <typename Operands, typename Epilogue>
void product_wgmma(const Operands& factors, const Epilogue& epilogue, int multiprocessors) {
  launch<sizeof(Shared), kSharedOnHopper>(product_kernel<Operands, Epilogue>,
                                          min(factors.tiles(), multiprocessors), kThreads, factors, epilogue);
}

template void product_wgmma(const Factors&, const StoreOutputs&, int);
template void product_wgmma(const Factors&, const SummariseLogits<false>&, int);
template void product_wgmma(const Factors&, const SummariseLogits<true>&, int);
template void product_wgmma(const GroupedFactors&, const StoreOutputs&, int);

}  // namespace lockstep::exact::cuda
