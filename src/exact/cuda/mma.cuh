#pragma once

#include "exact/cuda/async_copy.cuh"

/// The tensor cores' instructions that every GPU from sm_80 on has.
namespace lockstep::exact::cuda {

/// Four matrices of 8 rows by 16 bytes. Each lane gives the address of one row.
__device__ __forceinline__ uint4 load_matrices(const char* row) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w)
               : "r"(shared_address(row)));
  return m;
}

/// Adds a [16, 32] times the transpose of b [16, 32] to eight of a lane's sums.
__device__ __forceinline__ void multiply(int* sums, uint4 a, uint4 b) {
  for (int half = 0; half < 2; ++half, sums += 4) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, "
        "%1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(half == 0 ? b.x : b.y), "r"(half == 0 ? b.z : b.w));
  }
}

}  // namespace lockstep::exact::cuda
