#pragma once

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#include <utility>

#include "exact/cpu/kernels.hpp"

/// Unrolls a loop over an array of vectors, so that the array can live in registers.
#define LOCKSTEP_UNROLL _Pragma("GCC unroll 64")

// The headers of this folder are compiled once for each instruction set, with the widest vectors that it has.
// The unnamed namespace keeps those copies apart.
namespace lockstep::exact::cpu {
namespace {

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
inline constexpr int kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
inline constexpr int kRegisters = 16;
#else
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 32;
#endif

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
/// For sums that wrap, and shifts that bring in zeros.
using Bits = std::uint32_t __attribute__((vector_size(4 * kLanes)));

LOCKSTEP_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#else
  return vfmaq_f32(c, a, b);
#endif
}

/// Subtracting zero changes no value, where adding it would change -0.
LOCKSTEP_INLINE Floats splat(float x) { return x - Floats{}; }
LOCKSTEP_INLINE Ints splat(std::int32_t x) { return x - Ints{}; }

LOCKSTEP_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

/// The lower 16 bits of each, side by side in a lane.
template <typename Vector>
LOCKSTEP_INLINE Vector join_words(Vector low, Vector high) {
  return (low & 0xffff) | high << 16;
}

template <typename T>
LOCKSTEP_INLINE T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <typename T>
LOCKSTEP_INLINE void store(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// Reads no more than `count` floats, and leaves zeros in the other lanes.
LOCKSTEP_INLINE Floats load_first(const float* from, int64_t count) {
  if (count >= kLanes) return load<Floats>(from);
  Floats value = {};
  __builtin_memcpy(&value, from, count * sizeof(float));
  return value;
}

LOCKSTEP_INLINE void store_first(float* to, Floats value, int64_t count) {
  if (count >= kLanes) return store(to, value);
  __builtin_memcpy(to, &value, count * sizeof(float));
}

LOCKSTEP_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

/// Of numbers or of vectors. A NaN in `x` is passed over, as by fmaxf().
template <typename T>
LOCKSTEP_INLINE T larger(T peak, T x) {
  return x > peak ? x : peak;
}

/// Calls `body(row, column)` for each cell of a tile of registers.
template <int RowCount, int ColumnCount, typename Body>
LOCKSTEP_INLINE void each_cell(Body body) {
  LOCKSTEP_UNROLL
  for (int row = 0; row < RowCount; ++row) {
    LOCKSTEP_UNROLL
    for (int column = 0; column < ColumnCount; ++column) body(row, column);
  }
}

/// Lanes of `a` and `b` in turn, from lane `First` on.
template <int First, typename Vector, int... Lane>
LOCKSTEP_INLINE Vector interleave(Vector a, Vector b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (First + Lane / 2 + Lane % 2 * kLanes)...);
}

inline constexpr std::make_integer_sequence<int, kLanes> kEachLane;

/// Transposes kLanes vectors. Each round rotates the bits of (row, lane) by one place.
template <typename Vector>
LOCKSTEP_INLINE void transpose(Vector* square) {
  LOCKSTEP_UNROLL
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    Vector next[kLanes];
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      next[2 * i] = interleave<0>(square[i], square[i + kLanes / 2], kEachLane);
      next[2 * i + 1] = interleave<kLanes / 2>(square[i], square[i + kLanes / 2], kEachLane);
    }
    LOCKSTEP_UNROLL
    for (int i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

/// Joins all lanes, in an order that must not matter.
template <typename Vector, typename Join>
LOCKSTEP_INLINE auto reduce(Vector x, Join join) {
  LOCKSTEP_UNROLL
  for (int round = 0; round < __builtin_ctz(kLanes); ++round) {
    x = join(interleave<0>(x, x, kEachLane), interleave<kLanes / 2>(x, x, kEachLane));
  }
  return x[0];
}

}  // namespace
}  // namespace lockstep::exact::cpu
