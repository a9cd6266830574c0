#pragma once

#include "exact/cuda/kernels.cuh"

/// A warp working along one row, with four adjacent values in each lane: 128 at a time, one for each of the
/// arithmetic's partial sums.
namespace lockstep::exact::cuda {

inline constexpr unsigned kAllLanes = 0xffffffff;
static_assert(kSumLanes == 32 * 4);

/// Tells the compiler that a value is the same throughout a warp, so that no branch on it can split the warp.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

struct Quad {
  float at[4];
};

LOCKSTEP_INLINE bool is_aligned(const float* row) { return reinterpret_cast<uintptr_t>(row) % 16 == 0; }

/// The values from `k` on, and `beyond` for those at or past `width`. `Whole` promises that the row is
/// aligned and that a quad which starts in it can be read whole, which spares most of the instructions.
template <bool Whole = false>
__device__ __forceinline__ Quad load_quad(const float* row, int64_t k, int64_t width, float beyond = 0) {
  if (Whole ? k < width : k + 4 <= width && is_aligned(row)) {
    const float4 v = __ldg(reinterpret_cast<const float4*>(row + k));
    return {v.x, v.y, v.z, v.w};
  }
  Quad quad;
  for (int i = 0; i < 4; ++i) quad.at[i] = !Whole && k + i < width ? __ldg(row + k + i) : beyond;
  return quad;
}

__device__ __forceinline__ void store_quad(float* row, int64_t k, int64_t width, const Quad& quad) {
  if (k + 4 <= width && is_aligned(row)) {
    *reinterpret_cast<float4*>(row + k) = {quad.at[0], quad.at[1], quad.at[2], quad.at[3]};
    return;
  }
  for (int i = 0; i < 4; ++i) {
    if (k + i < width) row[k + i] = quad.at[i];
  }
}

/// The larger, or NaN if either is.
__device__ __forceinline__ float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// Of the 128 logits that the warp holds, in any order. Every lane gets the result.
__device__ __forceinline__ LogitGroup summarise_group(const Quad& logits) {
  LogitGroup group = {-FLT_MAX, 0};
  for (const float logit : logits.at) group.peak = max_or_nan(group.peak, logit);
  // These integers are in the order of their floats, and the NaN that max_or_nan() gives is the largest.
  const auto ordered = [](int bits) { return bits < 0 ? bits ^ 0x7fffffff : bits; };
  group.peak = __int_as_float(ordered(__reduce_max_sync(kAllLanes, ordered(__float_as_int(group.peak)))));
  for (const float logit : logits.at) group.sum += logit_term(logit, group.peak);
  group.sum = __reduce_add_sync(kAllLanes, group.sum);
  return group;
}

/// fold() of the warp's partial sums. Every lane gets the result.
__device__ __forceinline__ float fold_warp(Quad partial) {
  for (int half = 16; half > 0; half /= 2) {
    for (float& value : partial.at) value += __shfl_xor_sync(kAllLanes, value, half);
  }
  return fold<4>(partial.at);
}

/// Runs `add(partial, value)` over the row and folds the partial sums.
template <bool Whole = false, typename Add>
__device__ __forceinline__ float warp_sum(const float* row, int64_t width, Add add) {
  Quad partial = {};
#pragma unroll 4
  for (int64_t k = threadIdx.x * 4; k < width; k += kSumLanes) {
    const Quad quad = load_quad<Whole>(row, k, width);
    for (int i = 0; i < 4; ++i) {
      if (Whole || k + i < width) partial.at[i] = add(partial.at[i], quad.at[i]);
    }
  }
  return fold_warp(partial);
}

/// The same for a row that the warp holds in registers.
template <bool Whole, int Quads, typename Add>
__device__ __forceinline__ float warp_sum(const Quad (&row)[Quads], int width, Add add) {
  Quad partial = {};
#pragma unroll
  for (int q = 0; q < Quads; ++q) {
    for (int i = 0; i < 4; ++i) {
      if (q * kSumLanes + static_cast<int>(threadIdx.x) * 4 + (Whole ? 0 : i) < width)
        partial.at[i] = add(partial.at[i], row[q].at[i]);
    }
  }
  return fold_warp(partial);
}

/// One row's norm, with its statistics taken.
template <bool Whole = false>
class RowNorm {
 public:
  template <typename Row>
  __device__ __forceinline__ RowNorm(const Row& row, int64_t width, const Norm& norm)
      : norm_(norm), width_(width) {
    if (norm.kind == Norm::Kind::layer) {
      mean_ =
          warp_sum<Whole>(row, width, [](float sum, float x) { return sum + x; }) / static_cast<float>(width);
    }
    const float squares = warp_sum<Whole>(
        row, width, [mean = mean_](float sum, float x) { return fmaf(x - mean, x - mean, sum); });
    factor_ = norm_factor(squares, width, norm.epsilon);
  }

  __device__ __forceinline__ void apply(Quad& quad, int64_t k) const {
    const Quad weight =
        norm_.weight != nullptr ? load_quad<Whole>(norm_.weight, k, width_) : Quad{1, 1, 1, 1};
    const Quad bias = norm_.bias != nullptr ? load_quad<Whole>(norm_.bias, k, width_) : Quad{};
    for (int i = 0; i < 4; ++i) quad.at[i] = fmaf((quad.at[i] - mean_) * factor_, weight.at[i], bias.at[i]);
  }

 private:
  Norm norm_;
  int64_t width_;
  float mean_ = 0;
  float factor_;
};

}  // namespace lockstep::exact::cuda
