// Compares two matrices of logits. A block takes a pair of rows, and each of its warps a group of 128 logits
// at a time. It reads the rows twice: for their totals, and then for the terms of the KL. What is found of
// each group waits in scratch memory for the row's largest, after which all sums are of integers.

#include "exact/cuda/warp.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kBlockWarps = 16;
constexpr int kBlockThreads = 32 * kBlockWarps;

__device__ __forceinline__ int thread_number() { return threadIdx.y * 32 + threadIdx.x; }

/// Joins a value from each thread, in an order that must not matter. All threads get the result.
template <typename Value, typename Join>
__device__ __forceinline__ Value join_block(Value value, Join join) {
  __shared__ Value of_warps[kBlockWarps];
  for (int half = 16; half > 0; half /= 2) value = join(value, __shfl_xor_sync(kAllLanes, value, half));
  __syncthreads();  // An earlier call's values have been read.
  if (threadIdx.x == 0) of_warps[threadIdx.y] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < kBlockWarps; ++warp) value = join(value, of_warps[warp]);
  return value;
}

__device__ __forceinline__ int64_t sum_block(int64_t value) {
  return join_block(value, [](int64_t a, int64_t b) { return a + b; });
}

__device__ __forceinline__ float max_block(float value) {
  return join_block(value, [](float a, float b) { return max_or_nan(a, b); });
}

/// A lane holds every 32nd logit of a group, so that the first two rounds of a fold stay inside it.
__device__ __forceinline__ Quad load_group(const float* row, int width, int group) {
  Quad quad;
  for (int i = 0; i < 4; ++i) {
    const int k = group * kLogitGroup + 32 * i + threadIdx.x;
    quad.at[i] = k < width ? __ldg(row + k) : -HUGE_VALF;
  }
  return quad;
}

/// survey_row(), by the whole block.
__device__ Survey survey(const float* row, int width, LogitGroup* groups) {
  const int count = divide_up(width, kLogitGroup);
  float peak = -FLT_MAX;
#pragma unroll 2
  for (int g = threadIdx.y; g < count; g += kBlockWarps) {
    const LogitGroup group = summarise_group(load_group(row, width, g));
    if (threadIdx.x == 0) groups[g] = group;
    peak = max_or_nan(peak, group.peak);
  }
  peak = max_block(peak);
  if (!(peak <= FLT_MAX)) return {{NAN, 0}, 0};

  int64_t total = 0;
  int top = width;
  for (int g = thread_number(); g < count; g += kBlockThreads) {
    total += group_term(groups[g], peak);
    if (groups[g].peak != peak) continue;
    for (int k = g * kLogitGroup; k < min(top, (g + 1) * kLogitGroup); ++k) top = row[k] == peak ? k : top;
  }
  return {{peak, sum_block(total)}, join_block(top, [](int a, int b) { return min(a, b); })};
}

/// row_kl(), likewise. A logit beyond the end is -inf in both rows, which gives a term of 0.
__device__ float kl(const float* baseline, const float* subject, int width, const KlTerms terms,
                    float* sums) {
  const int count = divide_up(width, kLogitGroup);
  float largest = 0;
#pragma unroll 2
  for (int g = threadIdx.y; g < count; g += kBlockWarps) {
    Quad quad = load_group(baseline, width, g);
    const Quad other = load_group(subject, width, g);
    for (int i = 0; i < 4; ++i) quad.at[i] = terms(quad.at[i], other.at[i]);
    float sum = fold<4>(quad.at);
    for (int half = 16; half > 0; half /= 2) sum += __shfl_xor_sync(kAllLanes, sum, half);
    if (threadIdx.x == 0) sums[g] = sum;
    largest = fmaxf(largest, sum);
  }
  const KlUnits units(max_block(largest));
  int64_t total = 0;
  for (int g = thread_number(); g < count; g += kBlockThreads) total += units.of(sums[g]);
  return units.value(sum_block(total));
}

__global__ void __launch_bounds__(kBlockThreads, 2)
    compare_kernel(Rows baseline, Rows subject, LogitGroup* scratch, Divergence* out) {
  const float* a = baseline.data + blockIdx.x * baseline.stride;
  const float* b = subject.data + blockIdx.x * subject.stride;
  LogitGroup* groups = scratch + blockIdx.x * divide_up(max(baseline.width, subject.width), kLogitGroup);
  const Divergence result = compare_rows(
      a, baseline.width, b, subject.width,
      [&](const float* row, int width) { return survey(row, width, groups); },
      [&](const KlTerms& terms, int width) {
        return kl(a, b, width, terms, reinterpret_cast<float*>(groups));
      });
  if (thread_number() == 0) out[blockIdx.x] = result;
}

}  // namespace

void compare(const Rows& baseline, const Rows& subject, LogitGroup* scratch, Divergence* out) {
  launch(compare_kernel, baseline.count, {32, kBlockWarps}, baseline, subject, scratch, out);
}

}  // namespace lockstep::exact::cuda
