#ifdef __x86_64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/floats.hpp"
#include "exact/cpu/generic/word_head_tile.hpp"
#include "exact/cpu/generic/word_tile.hpp"

namespace lockstep::exact::cpu {
namespace {

/// In assembly, because a compiler would gather the products first and run out of registers.
struct Dot {
  static constexpr bool kHasBytes = false;
  static LOCKSTEP_INLINE Ints words(Ints sum, Ints a, Ints b) {
    Ints product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(product) : "x"(a), "x"(b));
    return sum;
  }
  /// AVX2's only product of bytes, unsigned in `a`. It leaves two sums in a lane, each of which must fit 16
  /// bits.
  static LOCKSTEP_INLINE Ints small_bytes(Ints sums, Ints a, Ints b) {
    Ints product;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+x"(sums), "=&x"(product) : "x"(a), "x"(b));
    return sums;
  }
  static LOCKSTEP_INLINE Ints join_small(Ints sums) { return words(Ints{}, sums, splat(0x00010001)); }
};

// A block's shares are not negative, and add up to kInputRange. Each leading digit gains less than 1 from the
// roundings, so that their products with any digits are small.
static_assert((kInputRange / 65536 + kDigitBlock) * 128 < 32768);

/// Each product of outer digits is widened to words, and is a part. The exception is that of the shares'
/// leading digits with the values' last, which stay bytes, in `fours`, and so take half the steps.
struct Avx2HeadTile : WordHeadTile<Avx2HeadTile> {
  using QueryRun = WordQueries<3>;
  using KeyRun = WordGroup<3>;
  struct ShareRun : WordQueries<2> {
    std::int32_t fours[kDepth / 4][kQueries];
  };
  struct ValueRun : WordGroup<2> {
    std::int32_t fours[kDepth / 4][kGroupRows];
  };

  template <int Parts>
  static LOCKSTEP_INLINE void lay_out(const Raised<kDepth>& raised, int first, WordQueries<Parts>& run) {
    for (int k = 0; k < kDepth; k += 2) {
      const Bits a = raised.at(k);
      const Bits b = raised.at(k + 1);
      auto& parts = run.pairs[k / 2];
      store(parts[0] + first, raised_words(a, b));
      store(parts[1] + first, join_words(a, b) & 0x00ff00ff);
      if constexpr (Parts == 3) store(parts[2] + first, join_words(leading_digit(a), leading_digit(b)));
    }
  }

  template <int Parts>
  static void lay_out(const Raised<kDepth>& raised, int first, WordGroup<Parts>& run) {
    Bits total = {};
    for (int k = 0; k < kDepth; k += 2) {
      const Bits a = raised.at(k);
      const Bits b = raised.at(k + 1);
      auto& parts = run.pairs[k / 2];
      store(parts[0] + first, join_words(signed_word(a), signed_word(b)));
      store(parts[1] + first, join_words(leading_digit(a), leading_digit(b)));
      if constexpr (Parts == 3) store(parts[2] + first, join_words(last_digit(a), last_digit(b)));
      total += signed_word(a) + signed_word(b) + leading_digit(a) + leading_digit(b);
    }
    store(run.offsets + first, -(total * 128));
  }

  static LOCKSTEP_INLINE void lay_out(const Raised<kDepth>& raised, int first, ShareRun& run) {
    lay_out<2>(raised, first, run);
    for (int k = 0; k < kDepth; k += 4) store(run.fours[k / 4] + first, raised.leading_four(k));
  }

  static void lay_out(const Raised<kDepth>& raised, int first, ValueRun& run) {
    lay_out<2>(raised, first, run);
    for (int k = 0; k < kDepth; k += 4) store(run.fours[k / 4] + first, raised.last_four(k));
  }

  static LOCKSTEP_INLINE void add(auto& strip, const KeyRun* keys, const QueryRun* queries, int64_t runs) {
    strip.template add_pairs<Dot::words, Dot::words, Dot::words>(keys, queries, runs);
  }

  static LOCKSTEP_INLINE void add(auto& strip, const ValueRun* values, const ShareRun* shares, int64_t runs) {
    for (int64_t run = 0; run < runs; ++run) {
      LOCKSTEP_UNROLL
      for (int k = 0; k < kDepth / 4; ++k)
        strip.template add<Dot::small_bytes>(shares[run].fours[k], values[run].fours[k]);
    }
    strip.template map<Dot::join_small>();
    strip.template add_pairs<Dot::words, Dot::words>(values, shares, runs);
  }
};

}  // namespace

constinit const FloatKernels kAvx2Floats = kFloatKernels;
constinit const ProductKernels kAvx2Product = kProductKernels<WordTile<Dot, 6, 2>>;
constinit const HeadKernels kAvx2Heads = kHeadKernels<Avx2HeadTile>;

}  // namespace lockstep::exact::cpu

#endif
