// From heads to the digits of packed_heads.cuh. Each kernel reads its floats from memory once.

#include "exact/cuda/digits.cuh"
#include "exact/cuda/packed_heads.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kThreads = 256;
/// So many adjacent lanes share a query or a key, four channels at a time.
constexpr int kTeam = 8;
constexpr int kTeamSpan = 4 * kTeam;

/// Joins the values of `Lanes` adjacent lanes, the farthest first. Each gets the result.
template <int Lanes, typename T, typename Join>
__device__ __forceinline__ T across(T value, Join join) {
  for (int half = Lanes / 2; half > 0; half /= 2)
    value = join(value, __shfl_xor_sync(kAllLanes, value, half));
  return value;
}

template <int Lanes>
__device__ __forceinline__ uint32_t largest_across(uint32_t largest) {
  return across<Lanes>(largest, [](uint32_t a, uint32_t b) { return max(a, b); });
}

/// What the four channels from `k` on are paired with in a rotation.
__device__ __forceinline__ Quad load_partners(const float* row, int k, int turning) {
  const int half = turning / 2;
  if (half % 4 == 0) return load_quad(row, k < half ? k + half : k - half, turning);
  Quad quad = {};
  for (int n = 0; n < 4; ++n) {
    if (k + n < turning) quad.at[n] = __ldg(row + (k + n < half ? k + n + half : k + n - half));
  }
  return quad;
}

/// The factor of an RMSNorm. A team's four quads in a row are the 128 partial sums.
template <int Quads>
__device__ __forceinline__ float rms_factor(const Quad (&quads)[Quads], int width, float epsilon) {
  Quad partial[4] = {};
#pragma unroll
  for (int q = 0; q < Quads; ++q) {
    for (int n = 0; n < 4; ++n)
      partial[q % 4].at[n] = fmaf(quads[q].at[n], quads[q].at[n], partial[q % 4].at[n]);
  }
  Quad folded;
  for (int n = 0; n < 4; ++n) {
    folded.at[n] =
        across<kTeam>((partial[0].at[n] + partial[2].at[n]) + (partial[1].at[n] + partial[3].at[n]),
                      [](float a, float b) { return a + b; });
  }
  return norm_factor(fold<4>(folded.at), width, epsilon);
}

/// Teams go through the heads of a token and then the tokens, as the floats usually lie.
template <int Quads>
__global__ void __launch_bounds__(kThreads) pack_rows_kernel(Heads heads, HeadSteps steps, bool are_keys,
                                                             int tokens, int head_width, PackedHeads out) {
  const uint32_t count = are_keys ? out.key_heads : out.heads;
  const uint32_t index = blockIdx.x * (kThreads / kTeam) + threadIdx.x / kTeam;
  const int head = index % count;
  const int token = index / count % (out.blocks * kDigitBlock);
  const int batch = index / count / (out.blocks * kDigitBlock);
  const int first = threadIdx.x % kTeam * 4;
  // A token past the end is packed as an empty one.
  const int width = token < tokens ? head_width : 0;
  const int turning = token < tokens ? static_cast<int>(steps.turning) : 0;
  const float* row = heads.at(batch, head, token);

  Quad quads[Quads];
#pragma unroll
  for (int q = 0; q < Quads; ++q) quads[q] = load_quad(row, first + q * kTeamSpan, width);
  const float factor = steps.norm_weight != nullptr ? rms_factor(quads, head_width, steps.epsilon) : 0;
  const auto normalise = [&](Quad& x, const Quad& weight) {
    for (int n = 0; n < 4; ++n) x.at[n] = fmaf(x.at[n] * factor, weight.at[n], 0.0F);
  };

  uint32_t largest = 0;
#pragma unroll
  for (int q = 0; q < Quads; ++q) {
    const int k = first + q * kTeamSpan;
    Quad& x = quads[q];
    if (steps.norm_weight != nullptr) {
      normalise(x, load_quad(steps.norm_weight, k, width));
      for (int n = 0; n < 4; ++n) x.at[n] = k + n < width ? x.at[n] : 0.0F;
    }
    if (k < turning) {
      Quad y = load_partners(row, k, turning);
      if (steps.norm_weight != nullptr) normalise(y, load_partners(steps.norm_weight, k, turning));
      const Quad cosines = load_quad(steps.cosines + int64_t{token} * turning, k, turning);
      const Quad sines = load_quad(steps.sines + int64_t{token} * turning, k, turning);
      for (int n = 0; n < 4; ++n) {
        if (k + n < turning) x.at[n] = x.at[n] * cosines.at[n] + y.at[n] * sines.at[n];
      }
    }
    for (const float value : x.at) largest = max(largest, magnitude_bits(value));
  }
  largest = largest_across<kTeam>(largest);
  const float coarse = row_scale(largest, kCoarseRange).factor;
  int squares = 0;
#pragma unroll
  for (const Quad& x : quads) {
    for (const float value : x.at) squares += coarse_square(value, coarse);
  }
  const RowScale scale = length_scale(largest, across<kTeam>(squares, [](int a, int b) { return a + b; }));

  char* block =
      are_keys ? out.keys(batch, head, token / kDigitBlock) : out.queries(batch, head, token / kDigitBlock);
  if (first == 0) reinterpret_cast<Steps*>(block)->own[slot_of(token % kDigitBlock)] = scale.step;
  if (first == 0 && !are_keys) reinterpret_cast<Steps*>(block)->of_values[token % kDigitBlock] = 0;
#pragma unroll
  for (int q = 0; q < Quads; ++q) {
    const int k = first + q * kTeamSpan;
    if (k >= out.depth * kTileDepth) break;
    store_digits(quads[q], scale.factor,
                 block + sizeof(Steps) + k / kTileDepth * kTileBytes +
                     plane_offset(token % kDigitBlock, k % kTileDepth),
                 kPlaneBytes);
  }
}

/// Four adjacent lanes take the keys of four adjacent slots, so a warp writes 32 adjacent digits of a
/// channel. It goes through its values twice, and the second time finds them in the cache.
__global__ void __launch_bounds__(kDigitBlock)
    pack_values_kernel(Heads values, int tokens, int width, PackedHeads out) {
  const int head = blockIdx.x % out.key_heads;
  const int block = blockIdx.x / out.key_heads % out.blocks;
  const int batch = blockIdx.x / out.key_heads / out.blocks;
  const int slot = threadIdx.x / 4 * 4;
  const int first = threadIdx.x % 4 * 4;
  const int first_token = block * kDigitBlock + slot / 16 * 16 + slot % 16 / 2;
  const auto load = [&](int i, int k) {
    const int token = first_token + i / 2 * 8 + i % 2;
    return load_quad(values.at(batch, head, token), k, token < tokens ? width : 0);
  };
  if (blockIdx.x == 0 && threadIdx.x == 0) *out.taken() = 0;

  uint32_t largest[4] = {};
#pragma unroll 4
  for (int k = first; k < width; k += 16) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Quad quad = load(i, k);
      for (const float value : quad.at) largest[i] = max(largest[i], magnitude_bits(value));
    }
  }
  float factors[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const RowScale scale = row_scale(largest_across<4>(largest[i]), kInputRange);
    factors[i] = scale.factor;
    if (first == 0) reinterpret_cast<Steps*>(out.keys(batch, head, block))->of_values[slot + i] = scale.step;
  }

  const int plane_bytes = out.channels * kTileDepth;
  for (int slab = 0; slab < out.slabs; ++slab) {
    char* tile = out.values(batch, head, block, slab) + slot / kTileDepth * 3 * plane_bytes;
#pragma unroll 2
    for (int k = first; k < out.channels; k += 16) {
      Quad quads[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) quads[i] = load(i, slab * out.channels + k);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        uint32_t bytes[4];
        for (int i = 0; i < 4; ++i) bytes[i] = digit_bytes(quads[i].at[n], factors[i]);
        store_digits(bytes, tile + plane_offset(k + n, slot % kTileDepth), plane_bytes);
      }
    }
  }
}

}  // namespace

void pack_heads(const DigitAttention& a, const PackedHeads& out) {
  const auto kernel = out.depth == 1   ? pack_rows_kernel<kTileDepth / kTeamSpan>
                      : out.depth == 2 ? pack_rows_kernel<2 * kTileDepth / kTeamSpan>
                                       : pack_rows_kernel<kMaxDigitHeadWidth / kTeamSpan>;
  const auto tokens = static_cast<int>(a.tokens);
  const auto width = static_cast<int>(a.width);
  const int64_t blocks_for_a_head = a.batch * out.blocks * (kDigitBlock * kTeam / kThreads);
  launch(kernel, blocks_for_a_head * a.heads, kThreads, a.queries, a.query_steps, false, tokens, width, out);
  launch(kernel, blocks_for_a_head * a.key_heads, kThreads, a.keys, a.key_steps, true, tokens, width, out);
  launch(pack_values_kernel, a.batch * out.blocks * a.key_heads, kDigitBlock, a.values, tokens,
         static_cast<int>(a.value_width), out);
}

}  // namespace lockstep::exact::cuda
