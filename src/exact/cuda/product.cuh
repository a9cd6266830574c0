#pragma once

#include "exact/cuda/tiles.cuh"
#include "exact/cuda/warp.cuh"

/// What the two product kernels share. In both, a block of eight warps computes 128 by 128 outputs, each warp
/// a strip of 16 rows, in the tensor cores' own register layout: a lane's value 4j + 2h + n is at row
/// lane / 4 + 8h and column 8j + 2 (lane % 4) + n. The sums then pass through shared memory to warps that
/// finish them a row at a time, with four adjacent outputs in each lane.
namespace lockstep::exact::cuda {

inline constexpr int kLaneValues = 64;

struct Factors {
  Tiles inputs;
  Tiles weights;
  const float* bias;

  LOCKSTEP_INLINE int tiles() const { return inputs.bands() * weights.bands(); }
  /// What one band of the inputs is multiplied by.
  __device__ __forceinline__ const Factors& for_band(int /*band*/) const { return *this; }
};

/// A GroupedProduct. `weights` and `bias` are the first expert's, which the others' follow.
struct GroupedFactors : Factors {
  const int64_t* owners;

  __device__ __forceinline__ Factors for_band(int band) const {
    const auto owner = static_cast<int>(__ldg(owners + band));
    return {inputs, weights.from_band(owner * weights.bands()),
            bias != nullptr ? bias + int64_t{owner} * weights.count : nullptr};
  }
};

/// The bands of the inputs and of the weights that make output tile `index`. Tiles that run together share
/// 16 bands of inputs and a few of weights, which stay in the L2 cache.
__device__ __forceinline__ int2 bands_of(const Factors& factors, int index) {
  constexpr int kGroup = 16;
  const int first = index / (kGroup * factors.weights.bands()) * kGroup;
  const int within = index - first * factors.weights.bands();
  const int size = min(kGroup, factors.inputs.bands() - first);
  return {first + within % size, within / size};
}

/// A row of a tile in shared memory. Its length keeps neighbours out of each other's banks.
struct alignas(32) SumRow {
  float sums[kTileRows];
  float step;
};

/// A lane's three digit sums for each of its outputs.
struct Sums {
  /// Into the warp's 16 rows.
  __device__ __forceinline__ void store(SumRow* rows) const {
    const auto joined = [&](int v) { return digit_sum(high[v], middle[v], low[v]); };
#pragma unroll
    for (int v = 0; v < kLaneValues; v += 2) {
      float* to = rows[threadIdx.x % 32 / 4 + v / 2 % 2 * 8].sums + v / 4 * 8 + threadIdx.x % 4 * 2;
      *reinterpret_cast<float2*>(to) = {joined(v), joined(v + 1)};
    }
  }

  int high[kLaneValues];
  int middle[kLaneValues];
  int low[kLaneValues];
};

/// The rows of a tile that one warp finishes. It can be made before their sums are there.
class Strip {
 public:
  /// It has `height` rows of the tile, from `first` on.
  __device__ __forceinline__ Strip(const Factors& factors, int2 bands, SumRow* tile, int first, int height)
      : row(bands.x * kTileRows + first),
        column(bands.y * kTileRows + lane() * 4),
        count(min(height, factors.inputs.count - row)),
        rows(factors.inputs.count),
        columns(factors.weights.count),
        own_(tile + first),
        steps_(load_quad<true>(factors.weights.steps, column, columns)),
        bias_(load_quad(factors.bias, column, factors.bias != nullptr ? columns : 0)) {
    if (lane() < height) tile[first + lane()].step = __ldg(factors.inputs.steps + row + lane());
    __syncwarp();
  }

  static __device__ __forceinline__ int lane() { return threadIdx.x % 32; }

  /// The lane's outputs in one of the rows.
  __device__ __forceinline__ Quad operator[](int i) const {
    const float4 sums = reinterpret_cast<const float4*>(own_[i].sums)[lane()];
    Quad quad = {sums.x, sums.y, sums.z, sums.w};
    for (int n = 0; n < 4; ++n)
      quad.at[n] = linear_value(quad.at[n], own_[i].step, steps_.at[n], bias_.at[n]);
    return quad;
  }

  int row;  ///< Of the lane's first output, as is the column.
  int column;
  int count;  ///< Of its rows, those that the product has.
  int rows;   ///< Of the whole product, as are the columns.
  int columns;

 private:
  const SumRow* own_;
  Quad steps_;
  Quad bias_;
};

/// The epilogue of a linear layer.
struct StoreOutputs {
  const float* residual;
  float* out;

  /// Before the products end, so that the residual is in the cache by then.
  __device__ __forceinline__ void prepare(const Strip& strip) const {
    if (residual == nullptr || strip.lane() >= strip.count) return;
    const float* row = residual + int64_t{strip.row + strip.lane()} * strip.columns;
    const int first = strip.column / kTileRows * kTileRows;
    for (int column = first; column < min(first + kTileRows, strip.columns); column += 32)
      asm volatile("prefetch.global.L2 [%0];" ::"l"(row + column));
  }

  __device__ __forceinline__ void take(const Strip& strip) const {
    const int columns = strip.columns;
    if (strip.column >= columns) return;
    int64_t at = int64_t{strip.row} * columns + strip.column;
    int i = 0;
    if (columns % 4 == 0 && is_aligned(residual) && is_aligned(out)) {
      // Two rows at a time, so that their loads overlap. There are no registers for more.
#pragma unroll 1
      for (; i + 2 <= strip.count; i += 2, at += 2 * columns) {
        Quad added[2];
        for (int j = 0; j < 2 && residual != nullptr; ++j)
          added[j] = load_quad<true>(residual + at + j * columns, 0, 4);
        for (int j = 0; j < 2; ++j) {
          Quad quad = strip[i + j];
          for (int n = 0; n < 4 && residual != nullptr; ++n) quad.at[n] += added[j].at[n];
          *reinterpret_cast<float4*>(out + at + j * columns) = {quad.at[0], quad.at[1], quad.at[2],
                                                                quad.at[3]};
        }
      }
    }
#pragma unroll 1
    for (; i < strip.count; ++i, at += columns) {
      const Quad quad = strip[i];
      for (int n = 0; n < 4; ++n) {
        if (strip.column + n < columns)
          out[at + n] = residual != nullptr ? quad.at[n] + residual[at + n] : quad.at[n];
      }
    }
  }
};

/// The epilogue of the head, with or without a soft cap. A tile's row is one group of logits.
template <bool Capped>
struct SummariseLogits {
  static_assert(kLogitGroup == kTileRows);
  const int64_t* targets;
  LogitSummary summary;
  float cap;

  __device__ __forceinline__ void prepare(const Strip& /*strip*/) const {}

  __device__ __forceinline__ void take(const Strip& strip) const {
    const auto logits = [&](int i) {
      Quad quad = strip[i];
      for (int n = 0; n < 4; ++n) {
        const float logit = Capped ? apply(Binary::soft_cap, quad.at[n], cap) : quad.at[n];
        quad.at[n] = strip.column + n < strip.columns ? logit : -HUGE_VALF;
      }
      return quad;
    };
    // Each lane looks after one row.
    const int lane = strip.lane();
    const int group = strip.column / kLogitGroup;
    const int target =
        lane < strip.count ? static_cast<int>(__ldg(targets + strip.row + lane)) : -kLogitGroup;
    LogitGroup own = {};
#pragma unroll 2
    for (int i = 0; i < strip.count; ++i) {
      const LogitGroup found = summarise_group(logits(i));
      if (lane == i) own = found;
    }
    if (lane < strip.count) summary.groups[int64_t{group} * strip.rows + strip.row + lane] = own;

    for (uint32_t hits = __ballot_sync(kAllLanes, target / kLogitGroup == group); hits != 0;
         hits &= hits - 1) {
      const int i = __ffs(hits) - 1;
      const int wanted = __shfl_sync(kAllLanes, target, i);
      const Quad quad = logits(i);
      for (int n = 0; n < 4; ++n) {
        if (strip.column + n == wanted) summary.target_logits[strip.row + i] = quad.at[n];
      }
    }
  }
};

/// For any GPU from sm_80 on. `Operands` are Factors or GroupedFactors.
template <typename Operands, typename Epilogue>
void product_mma(const Operands& factors, const Epilogue& epilogue);

/// Whether the current device has loaded Hopper's own code, and not the PTX that stands in for it.
bool has_wgmma();

/// For Hopper.
template <typename Operands, typename Epilogue>
void product_wgmma(const Operands& factors, const Epilogue& epilogue, int multiprocessors);

}  // namespace lockstep::exact::cuda
