// Norms, softmax and sums that are not part of another kernel. A warp takes a row.

#include "exact/cuda/warp.cuh"

namespace lockstep::exact::cuda {
namespace {

constexpr int kWarps = 4;

template <typename Body>
__global__ void row_kernel(Rows rows, Body body) {
  const int64_t i = int64_t{blockIdx.x} * kWarps + threadIdx.y;
  if (i < rows.count) body(i, rows.data + i * rows.stride, rows.width);
}

template <typename Body>
void each_row(const Rows& rows, Body body) {
  launch(row_kernel<Body>, divide_up(rows.count, kWarps), {32, kWarps}, rows, body);
}

struct Normalise {
  Norm norm;
  float* out;

  __device__ void operator()(int64_t i, const float* row, int64_t width) const {
    const RowNorm<> row_norm(row, width, norm);
    for (int64_t k = threadIdx.x * 4; k < width; k += kSumLanes) {
      Quad quad = load_quad(row, k, width);
      row_norm.apply(quad, k);
      store_quad(out + i * width, k, width, quad);
    }
  }
};

struct Softmax {
  float* out;

  __device__ void operator()(int64_t i, const float* row, int64_t width) const {
    float peak = -FLT_MAX;
    for (int64_t k = threadIdx.x; k < width; k += 32) peak = fmaxf(peak, row[k]);
    for (int half = 16; half > 0; half /= 2) peak = fmaxf(peak, __shfl_xor_sync(kAllLanes, peak, half));
    const float total =
        warp_sum(row, width, [peak](float sum, float x) { return sum + bounded_exp(x - peak); });
    for (int64_t k = threadIdx.x; k < width; k += 32) out[i * width + k] = bounded_exp(row[k] - peak) / total;
  }
};

struct Sum {
  float divisor;
  float* out;

  __device__ void operator()(int64_t i, const float* row, int64_t width) const {
    const float total = warp_sum(row, width, [](float sum, float x) { return sum + x; });
    if (threadIdx.x == 0) out[i] = total / divisor;
  }
};

}  // namespace

void normalise(const Rows& rows, const Norm& norm, float* out) { each_row(rows, Normalise{norm, out}); }
void softmax(const Rows& rows, float* out) { each_row(rows, Softmax{out}); }
void sum(const Rows& rows, float divisor, float* out) { each_row(rows, Sum{divisor, out}); }

}  // namespace lockstep::exact::cuda
