// Rows to digits, in one pass over memory. Each warp keeps up to 1,024 values of a row in registers, from
// the prologue until the row's scale is known.

#include <algorithm>

#include "exact/cuda/tiles.cuh"
#include "exact/cuda/warp.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kQuads = 8;
constexpr int kWarpSpan = kQuads * kSumLanes;
static_assert(kMaxWidth <= 32 * kWarpSpan);

/// The Hadamard transform of the 64 values that 16 adjacent lanes hold.
__device__ __forceinline__ void rotate(Quad& quad) {
  const auto [a, b, c, d] = quad.at;
  quad = {(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)};
  for (int distance = 1; distance < 16; distance *= 2) {
    const float sign = (threadIdx.x & distance) != 0 ? -1.0F : 1.0F;
    for (float& value : quad.at) value = fmaf(sign, value, __shfl_xor_sync(kAllLanes, value, distance));
  }
}

/// Writes four adjacent digits to each plane.
__device__ __forceinline__ void store_digits(const Quad& quad, float factor, char* to) {
  uint32_t bytes[4];
  for (int i = 0; i < 4; ++i) bytes[i] = digit_bytes(quad.at[i], factor);
  for (int place = 0; place < 3; ++place) {
    const uint32_t pick = 0x62 - 0x11 * place;
    *reinterpret_cast<uint32_t*>(to + place * kPlaneBytes) =
        __byte_perm(__byte_perm(bytes[0], bytes[1], pick), __byte_perm(bytes[2], bytes[3], pick), 0x5410);
  }
}

/// A block is 32 lanes by the warps of a row by its rows.
template <Unary Activation>
__global__ void __launch_bounds__(1024) pack_kernel(Rows rows, Prologue prologue, float range, Tiles out) {
  __shared__ uint32_t warp_largest[32];
  const int i = blockIdx.x * blockDim.z + threadIdx.z;
  const int warp_first = threadIdx.y * kWarpSpan;
  const int first = warp_first + threadIdx.x * 4;
  // A row past the end is packed as an empty one.
  const int width = i < rows.count ? static_cast<int>(rows.width) : 0;
  const float* row = rows.data + i * rows.stride;

  Quad quads[kQuads];
#pragma unroll
  for (int q = 0; q < kQuads; ++q) quads[q] = load_quad(row, first + q * kSumLanes, width);
  if (prologue.norm.kind != Norm::Kind::none) {
    const RowNorm norm(row, width, prologue.norm);
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      if (warp_first + q * kSumLanes < width) norm.apply(quads[q], first + q * kSumLanes);
    }
  }

  uint32_t largest = 0;
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    if (warp_first + q * kSumLanes >= width) break;
    const int k = first + q * kSumLanes;
    const Quad times = prologue.times != nullptr
                           ? load_quad(prologue.times + i * prologue.times_stride, k, width)
                           : Quad{1, 1, 1, 1};
    for (int n = 0; n < 4; ++n) {
      const float value = apply(Activation, quads[q].at[n]) * times.at[n];
      quads[q].at[n] = k + n < width ? value : 0.0F;
    }
    rotate(quads[q]);
    for (const float value : quads[q].at) largest = max(largest, magnitude_bits(value));
  }
  largest = __reduce_max_sync(kAllLanes, largest);
  if (blockDim.y > 1) {
    uint32_t* row_largest = warp_largest + threadIdx.z * blockDim.y;
    if (threadIdx.x == 0) row_largest[threadIdx.y] = largest;
    __syncthreads();
    largest = __reduce_max_sync(kAllLanes, row_largest[threadIdx.x < blockDim.y ? threadIdx.x : 0]);
  }

  const RowScale scale = row_scale(largest, range);
  if (first == 0) out.steps[i] = scale.step;
  char* to = out.tile(i / kTileRows, first / kTileDepth) + plane_offset(i % kTileRows, first % kTileDepth);
#pragma unroll
  for (int q = 0; q < kQuads; ++q) {
    if (first + q * kSumLanes < out.depth * kTileDepth) {
      store_digits(quads[q], scale.factor, to + q * (kSumLanes / kTileDepth) * kTileBytes);
    }
  }
}

}  // namespace

void pack(Operand operand, const Rows& rows, const Prologue& prologue, const Packed& whole, int64_t first) {
  static_assert(static_cast<int>(kLastActivation) == 4 && kLogitGroup % kTileRows == 0);
  constexpr decltype(&pack_kernel<Unary::identity>) kernels[] = {pack_kernel<Unary{0}>, pack_kernel<Unary{1}>,
                                                                 pack_kernel<Unary{2}>, pack_kernel<Unary{3}>,
                                                                 pack_kernel<Unary{4}>};
  const auto warps = static_cast<unsigned>(divide_up(rows.width, kWarpSpan));
  const unsigned block_rows = std::max(4 / warps, 1U);
  launch(kernels[static_cast<int>(prologue.activation)], round_up(rows.count, kTileRows) / block_rows,
         {32, warps, block_rows}, 0, rows, prologue, operand == Operand::inputs ? kInputRange : kWeightRange,
         Tiles(whole).slice(static_cast<int>(first), static_cast<int>(rows.count)));
}

}  // namespace lockstep::exact::cuda
