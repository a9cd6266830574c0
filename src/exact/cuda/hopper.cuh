#pragma once

#include "exact/cuda/async_copy.cuh"

/// The instructions of sm_90a that the wgmma kernels use.
namespace lockstep::exact::cuda {

/// A warpgroup is four warps.
inline constexpr int kGroupThreads = 128;

/// A barrier in shared memory. It moves to its next phase when all arrivals and all expected bytes are in.
class Barrier {
 public:
  __device__ __forceinline__ void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  __device__ __forceinline__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  __device__ __forceinline__ void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  /// Waits for the end of the phase with this parity. On a new barrier, parity 1 passes at once.
  __device__ __forceinline__ void wait(uint32_t parity) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }

  /// Has the copy engine bring bytes to shared memory, and count them on this barrier.
  __device__ __forceinline__ void copy(void* to, const void* from, int bytes) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
            shared_address(to)),
        "l"(from), "r"(bytes), "r"(shared_address(this))
        : "memory");
  }

 private:
  std::uint64_t state_;
};

/// A place in the ring, and the parity of the laps before it.
template <int Slots>
struct Turn {
  __device__ __forceinline__ void advance() {
    if (++slot < Slots) return;
    slot = 0;
    lap ^= 1;
  }

  int slot = 0;
  uint32_t lap = 0;
};

/// Tells wgmma of a matrix in shared memory: rows of 64 bytes, swizzled, in groups of 8 that lie 512 bytes
/// apart. Addresses in it count 16 bytes.
__device__ __forceinline__ std::uint64_t matrix_descriptor(uint32_t address) {
  constexpr std::uint64_t layout = std::uint64_t{2} << 62 | std::uint64_t{512 / 16} << 32 | 1 << 16;
  return layout | (address & 0x3ffff) / 16;
}

#define LOCKSTEP_8(d, i)                                                                      \
  "+r"(d[i]), "+r"(d[i + 1]), "+r"(d[i + 2]), "+r"(d[i + 3]), "+r"(d[i + 4]), "+r"(d[i + 5]), \
      "+r"(d[i + 6]), "+r"(d[i + 7])

#define LOCKSTEP_32(d, i) LOCKSTEP_8(d, i), LOCKSTEP_8(d, i + 8), LOCKSTEP_8(d, i + 16), LOCKSTEP_8(d, i + 24)
#define LOCKSTEP_FIRST_32                                                  \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define LOCKSTEP_NEXT_32                                                             \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define LOCKSTEP_FIRST_64 LOCKSTEP_FIRST_32 ", " LOCKSTEP_NEXT_32

/// Starts a warpgroup's a [64, 32] times the transpose of b [128, 32], which is added to d or else replaces
/// it.
__device__ __forceinline__ void start_product(int (&d)[64], std::uint64_t a, std::uint64_t b,
                                              bool adds = true) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %66, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {" LOCKSTEP_FIRST_64 "}, %64, %65, adds; }"
      : LOCKSTEP_32(d, 0), LOCKSTEP_32(d, 32)
      : "l"(a), "l"(b), "r"(int{adds}));
}

/// The same with a in registers, which must keep their values until the product has finished.
__device__ __forceinline__ void start_product(int (&d)[64], const uint32_t (&a)[4], std::uint64_t b,
                                              bool adds) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %69, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {" LOCKSTEP_FIRST_64
      "}, {%64, %65, %66, %67}, %68, adds; }"
      : LOCKSTEP_32(d, 0), LOCKSTEP_32(d, 32)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}));
}

/// And with b [64, 32].
__device__ __forceinline__ void start_product(int (&d)[32], const uint32_t (&a)[4], std::uint64_t b,
                                              bool adds) {
  asm volatile(
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;\n"
      "wgmma.mma_async.sync.aligned.m64n64k32.s32.s8.s8 {" LOCKSTEP_FIRST_32
      "}, {%32, %33, %34, %35}, %36, adds; }"
      : LOCKSTEP_32(d, 0)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}));
}

#undef LOCKSTEP_8
#undef LOCKSTEP_32
#undef LOCKSTEP_FIRST_32
#undef LOCKSTEP_NEXT_32
#undef LOCKSTEP_FIRST_64

/// These two bracket a group of products.
__device__ __forceinline__ void open_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void close_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until at most `Pending` groups are unfinished.
template <int Pending>
__device__ __forceinline__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving the making or the use of these values past this point, such as a wait.
template <typename Word, int Count>
__device__ __forceinline__ void settle(Word (&d)[Count]) {
#pragma unroll
  for (Word& value : d) asm volatile("" : "+r"(value)::"memory");
}

}  // namespace lockstep::exact::cuda
