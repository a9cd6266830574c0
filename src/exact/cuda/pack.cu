// Rows to digits, in one pass over memory. Each warp keeps its part of a row in registers, from the prologue
// until the row's scale is known. Of the widest rows, some of that spills.

#include <algorithm>

#include "exact/cuda/digits.cuh"
#include "exact/cuda/tiles.cuh"

namespace lockstep::exact::cuda {
namespace {

/// A kernel that takes any rows has too many instructions to keep up with memory. So the two usual kinds have
/// their own, for rows of aligned and whole quads: those with no norm, and those with nothing else.
enum class Form { any, no_norm, norm_only };

/// The quads in a lane, such that 32 warps hold a row of this width.
constexpr int quads_for(int64_t width) { return static_cast<int>(width / 32 / kSumLanes); }
constexpr int64_t kWidestWithNoNorm = 16384;

/// The Hadamard transform of the 64 values that 16 adjacent lanes hold.
__device__ __forceinline__ void rotate(Quad& quad) {
  const auto [a, b, c, d] = quad.at;
  quad = {(a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)};
  for (int distance = 1; distance < 16; distance *= 2) {
    const float sign = (threadIdx.x & distance) != 0 ? -1.0F : 1.0F;
    for (float& value : quad.at) value = fmaf(sign, value, __shfl_xor_sync(kAllLanes, value, distance));
  }
}

/// A block is 32 lanes by the warps of a row by its rows.
template <Unary Activation, int Quads, Form Kind>
__global__ void __launch_bounds__(1024) pack_kernel(Rows rows, Prologue prologue, float range, Tiles out) {
  constexpr bool kWhole = Kind != Form::any;
  __shared__ uint32_t warp_largest[32];
  const int i = blockIdx.x * blockDim.z + threadIdx.z;
  const int warp_first = uniform(threadIdx.y) * Quads * kSumLanes;
  const int first = warp_first + threadIdx.x * 4;
  // A row past the end is packed as an empty one.
  const int width = uniform(i < rows.count ? static_cast<int>(rows.width) : 0);
  const float* row = rows.data + (i < rows.count ? prologue.source(i) : 0) * rows.stride;

  Quad quads[Quads];
  const auto load = [&] {
#pragma unroll
    for (int q = 0; q < Quads; ++q) quads[q] = load_quad<kWhole>(row, first + q * kSumLanes, width);
  };
  if (Kind == Form::norm_only || (Kind == Form::any && prologue.norm.kind != Norm::Kind::none)) {
    // The order of the sums makes each warp of a row go through all of it.
    const bool holds_row = Kind == Form::norm_only && blockDim.y == 1;
    if (holds_row) load();
    const auto norm =
        holds_row ? RowNorm<kWhole>(quads, width, prologue.norm) : RowNorm<kWhole>(row, width, prologue.norm);
    if (!holds_row) load();
#pragma unroll
    for (int q = 0; q < Quads; ++q) norm.apply(quads[q], first + q * kSumLanes);
  } else {
    load();
  }

  const auto load_times = [&](int q) {
    return Kind != Form::norm_only && prologue.times != nullptr
               ? load_quad<kWhole>(prologue.times + i * prologue.times_stride, first + q * kSumLanes, width)
               : Quad{1, 1, 1, 1};
  };
  // Where there are registers for it, all loads start before any is needed.
  Quad early[Quads];
#pragma unroll
  for (int q = 0; q < Quads && kWhole; ++q) early[q] = load_times(q);

  uint32_t largest = 0;
#pragma unroll
  for (int q = 0; q < Quads; ++q) {
    if (warp_first + q * kSumLanes >= width) break;
    const Quad times = kWhole ? early[q] : load_times(q);
    for (int n = 0; n < 4; ++n) {
      const float value = apply(Activation, quads[q].at[n]) * times.at[n];
      quads[q].at[n] = first + q * kSumLanes + (kWhole ? 0 : n) < width ? value : 0.0F;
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
  for (int q = 0; q < Quads; ++q) {
    if (first + q * kSumLanes < out.depth * kTileDepth) {
      store_digits(quads[q], scale.factor, to + q * (kSumLanes / kTileDepth) * kTileBytes, kPlaneBytes);
    }
  }
}

/// Finds the kernel that is compiled for the prologue's activation.
template <int Quads, Form Kind, Unary Candidate = Unary::identity>
void run(const Rows& rows, const Prologue& prologue, float range, const Tiles& out) {
  if constexpr (Kind != Form::norm_only && Candidate != kLastActivation) {
    if (prologue.activation != Candidate)
      return run<Quads, Kind, Unary{static_cast<int>(Candidate) + 1}>(rows, prologue, range, out);
  }
  const auto warps = static_cast<unsigned>(divide_up(rows.width, Quads * kSumLanes));
  const unsigned block_rows = std::max(4 / warps, 1U);
  launch(pack_kernel<Candidate, Quads, Kind>, round_up(rows.count, kTileRows) / block_rows,
         {32, warps, block_rows}, rows, prologue, range, out);
}

auto packer_for(const Rows& rows, const Prologue& steps) {
  if (rows.width > kMaxNarrowWidth) return run<quads_for(kMaxWidth), Form::any>;
  const bool is_whole = (rows.width | rows.stride | steps.times_stride) % 4 == 0 && is_aligned(rows.data) &&
                        is_aligned(steps.times) && is_aligned(steps.norm.weight) &&
                        is_aligned(steps.norm.bias);
  const bool has_norm = steps.norm.kind != Norm::Kind::none;
  if (is_whole && !has_norm && rows.width <= kWidestWithNoNorm)
    return run<quads_for(kWidestWithNoNorm), Form::no_norm>;
  if (is_whole && has_norm && steps.activation == Unary::identity && steps.times == nullptr)
    return run<quads_for(kMaxNarrowWidth), Form::norm_only>;
  return run<quads_for(kMaxNarrowWidth), Form::any>;
}

}  // namespace

void pack(Operand operand, const Rows& rows, const Prologue& prologue, const Packed& whole, int64_t first) {
  static_assert(kLogitGroup % kTileRows == 0);
  const Tiles out = Tiles(whole).slice(static_cast<int>(first), static_cast<int>(rows.count));
  packer_for(rows, prologue)(rows, prologue, range_of(operand, rows.width), out);
}

}  // namespace lockstep::exact::cuda
