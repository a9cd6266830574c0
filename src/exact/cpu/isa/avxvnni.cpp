#ifdef __x86_64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/word_head_tile.hpp"
#include "exact/cpu/generic/word_tile.hpp"

namespace lockstep::exact::cpu {
namespace {

/// Without the prefix, the assembler would choose the encoding that needs AVX-512.
struct Dot {
  static constexpr bool kHasBytes = true;
  static LOCKSTEP_INLINE Ints words(Ints sum, Ints a, Ints b) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
  }
  static LOCKSTEP_INLINE Ints bytes(Ints sum, Ints a, Ints b) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
    return sum;
  }
};

}  // namespace

constinit const ProductKernels kAvxVnniProduct = kProductKernels<WordTile<Dot, 6, 2>>;
constinit const HeadKernels kAvxVnniHeads = kHeadKernels<VnniHeadTile<Dot>>;

}  // namespace lockstep::exact::cpu

#endif
