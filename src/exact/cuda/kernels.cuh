#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "exact/backend.hpp"

/// The host side of each kernel. Each queues its work on the default stream of the current device.
namespace lockstep::exact::cuda {

using std::int64_t;
using std::uint32_t;

/// Throws unless `status` is success.
void check(cudaError_t status);

/// Launches a kernel, with as much dynamic shared memory as it asks for.
template <typename... Parameters, typename... Arguments>
void launch(void (*kernel)(Parameters...), int64_t blocks, dim3 threads, int shared_bytes,
            Arguments... arguments) {
  if (shared_bytes > 0)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  kernel<<<static_cast<unsigned>(blocks), threads, shared_bytes>>>(arguments...);
  check(cudaGetLastError());
}

/// Into `whole`, from its row `first` on.
void pack(Operand operand, const Rows& rows, const Prologue& prologue, const Packed& whole, int64_t first);

void normalise(const Rows& rows, const Norm& norm, float* out);
void softmax(const Rows& rows, float* out);
void sum(const Rows& rows, float divisor, float* out);

/// Where a batch of rows keeps what is needed of its logits.
struct LogitSummary {
  LogitGroup* groups;    ///< [groups, rows].
  float* target_logits;  ///< [rows].
};

void summarise_logits(const Rows& logits, const int64_t* targets, const LogitSummary& summary);
void finish_losses(const LogitSummary& summary, int64_t rows, int64_t groups, float* out);

/// `scratch` has room for each group of each row of the wider side.
void compare(const Rows& baseline, const Rows& subject, LogitGroup* scratch, Divergence* out);

/// `compact` takes smaller tiles, which fit the 99 KB of shared memory that some GPUs have.
void attention(const Attention& attention, bool compact, float* out);

void matmul(const BatchedProduct& product, float* out);
void map(Unary function, const float* in, int64_t count, float* out);
void combine(Binary function, const Broadcast& operands, float* out);

}  // namespace lockstep::exact::cuda
