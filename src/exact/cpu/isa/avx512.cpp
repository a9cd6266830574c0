#ifdef __x86_64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/floats.hpp"
#include "exact/cpu/generic/word_head_tile.hpp"
#include "exact/cpu/generic/word_tile.hpp"

namespace lockstep::exact::cpu {
namespace {

/// In assembly, because GCC copies each accumulator to another register around the intrinsics.
struct Dot {
  static constexpr bool kHasBytes = true;
  static LOCKSTEP_INLINE Ints words(Ints sum, Ints a, Ints b) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
  static LOCKSTEP_INLINE Ints bytes(Ints sum, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

}  // namespace

constinit const FloatKernels kAvx512Floats = kFloatKernels;
constinit const ProductKernels kAvx512VnniProduct = kProductKernels<WordTile<Dot, 12, 2>>;
constinit const HeadKernels kAvx512VnniHeads = kHeadKernels<VnniHeadTile<Dot>>;

}  // namespace lockstep::exact::cpu

#endif
