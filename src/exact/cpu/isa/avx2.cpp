#ifdef __x86_64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/floats.hpp"
#include "exact/cpu/generic/word_tile.hpp"

namespace lockstep::exact::cpu {
namespace {

/// AVX2's only product of bytes saturates, so it is not used.
struct Dot {
  static constexpr bool kHasBytes = false;
  /// In assembly, because a compiler would gather the products first and run out of registers.
  static LOCKSTEP_INLINE Ints words(Ints sum, Ints a, Ints b) {
    Ints product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(product) : "x"(a), "x"(b));
    return sum;
  }
};

}  // namespace

constinit const FloatKernels kAvx2Floats = kFloatKernels;
constinit const ProductKernels kAvx2Product = kProductKernels<WordTile<Dot, 6, 2>>;
constinit const HeadKernels kAvx2Heads = kHeadKernels<WordHeadTile<Dot>>;

}  // namespace lockstep::exact::cpu

#endif
