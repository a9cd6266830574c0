// The six digit products through mma.sync, with two stages of shared memory.

#include "exact/cuda/mma.cuh"
#include "exact/cuda/product.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kStageBytes = 2 * kTileBytes;

template <typename Operands, typename Epilogue>
__global__ void __launch_bounds__(kThreads) product_kernel(Operands operands, Epilogue epilogue) {
  extern __shared__ __align__(128) char stages[];
  const int2 bands = bands_of(operands, blockIdx.x);
  const Factors& factors = operands.for_band(bands.x);
  const int warp = uniform(threadIdx.x / 32);
  const auto fetch = [&](int k) {
    char* stage = stages + k % 2 * kStageBytes;
#pragma unroll
    for (int chunk = 0; chunk < kTileBytes; chunk += kThreads * 16) {
      const int at = chunk + threadIdx.x * 16;
      start_copy<16>(stage + at, factors.inputs.tile(bands.x, k) + at);
      start_copy<16>(stage + kTileBytes + at, factors.weights.tile(bands.y, k) + at);
    }
  };
  fetch(0);

  Sums sums = {};
  __builtin_assume(factors.inputs.depth > 0);  // A way around the loop makes the compiler spill within it.
  for (int k = 0; k < factors.inputs.depth; ++k) {
    finish_copies();
    if (k + 1 < factors.inputs.depth) fetch(k + 1);
#pragma unroll 1
    for (int column = 0; column < kTileDepth; column += 32) {
      const char* lane_row =
          stages + k % 2 * kStageBytes + plane_offset(threadIdx.x % 16, column + (threadIdx.x & 16));
      uint4 a[3];
      for (int place = 0; place < 3; ++place)
        a[place] = load_matrices(lane_row + place * kPlaneBytes + warp * 16 * kTileDepth);
#pragma unroll
      for (int strip = 0; strip < kTileRows / 16; ++strip) {
        int* levels[3] = {sums.high + 8 * strip, sums.middle + 8 * strip, sums.low + 8 * strip};
#pragma unroll
        for (int place = 0; place < 3; ++place) {
          const uint4 b =
              load_matrices(lane_row + kTileBytes + place * kPlaneBytes + strip * 16 * kTileDepth);
#pragma unroll
          for (int level = place; level < 3; ++level) multiply(levels[level], a[level - place], b);
        }
      }
    }
  }

  // The sums take the place of the stages, and each warp finishes its own.
  static_assert(kTileRows * sizeof(SumRow) <= 2 * kStageBytes);
  auto* tile = reinterpret_cast<SumRow*>(stages);
  __syncthreads();
  sums.store(tile + warp * 16);
  const Strip strip(factors, bands, tile, warp * 16, 16);
  epilogue.prepare(strip);
  epilogue.take(strip);
}

}  // namespace

template <typename Operands, typename Epilogue>
void product_mma(const Operands& factors, const Epilogue& epilogue) {
  launch<2 * kStageBytes>(product_kernel<Operands, Epilogue>, factors.tiles(), kThreads, factors, epilogue);
}

template void product_mma(const Factors&, const StoreOutputs&);
template void product_mma(const Factors&, const SummariseLogits<false>&);
template void product_mma(const Factors&, const SummariseLogits<true>&);
template void product_mma(const GroupedFactors&, const StoreOutputs&);

}  // namespace lockstep::exact::cuda
