#pragma once

#include "exact/cpu/generic/head_tiles.hpp"

// The head tile for x86 vectors. It has the words of word_tile.hpp, but needs no carries. The queries' digits
// stay raised, which spares their hot loop some steps and makes the bytes unsigned. A group's `offsets` undo
// that.
namespace lockstep::exact::cpu {
namespace {

/// So a block of queries takes in no key that comes after its last.
inline constexpr int kWordDepth = kQueries;

/// Each two terms have `Parts` operands of a dot product. The first is their words.
template <int Parts>
struct alignas(64) WordQueries {
  std::int32_t pairs[kWordDepth / 2][Parts][kQueries];
};

template <int Parts>
struct alignas(64) WordGroup {
  std::uint32_t offsets[kGroupRows];
  std::int32_t pairs[kWordDepth / 2][Parts][kGroupRows];
};

// Of raised integers.
LOCKSTEP_INLINE Bits raised_words(Bits a, Bits b) { return (a >> 8 & 0xffff) | (b << 8 & 0xffff0000); }
LOCKSTEP_INLINE Bits leading_digit(Bits x) {
  return __builtin_bit_cast(Bits, __builtin_bit_cast(Ints, x << 8) >> 24);
}
LOCKSTEP_INLINE Bits signed_word(Bits x) { return leading_digit(x) * 256 + (x >> 8 & 0xff) - 128; }
LOCKSTEP_INLINE Bits last_digit(Bits x) { return (x & 0xff) - 128; }

/// The sums of `Count` rows of a group, from row `First` on, while they are in registers.
template <int First, int Count>
class Strip {
 public:
  /// Takes in an operand of every query, and one of every row of the group.
  template <auto Dot>
  LOCKSTEP_INLINE void add(const std::int32_t* ours, const std::int32_t* theirs) {
    each_cell<Count, kQueryVectors>([&](int i, int v) {
      sums_[i][v] = Dot(sums_[i][v], load<Ints>(ours + v * kLanes), splat(theirs[First + i]));
    });
  }

  /// There is one of `Dots` for each part.
  template <auto... Dots>
  LOCKSTEP_INLINE void add_pairs(const auto* group, const auto* queries, int64_t runs) {
    for (; runs > 0; --runs, ++group, ++queries) {
#pragma GCC unroll 2
      for (int pair = 0; pair < kWordDepth / 2; ++pair) {
        const auto* ours = queries->pairs[pair];
        const auto* theirs = group->pairs[pair];
        (add<Dots>(*ours++, *theirs++), ...);
      }
    }
  }

  template <auto Function>
  LOCKSTEP_INLINE void map() {
    each_cell<Count, kQueryVectors>([&](int i, int v) { sums_[i][v] = Function(sums_[i][v]); });
  }

  LOCKSTEP_INLINE void write(const std::uint32_t* offsets, GroupSums& out) const {
    each_cell<Count, kQueryVectors>([&](int i, int v) {
      store(out.of[First + i] + v * kLanes, __builtin_bit_cast(Bits, sums_[i][v]) + offsets[First + i]);
    });
  }

 private:
  Ints sums_[Count][kQueryVectors] = {};
};

/// `Tile` has the runs and their lay_out(), and `add(strip, group, queries, runs)` for their products.
template <typename Tile>
struct WordHeadTile {
  static constexpr int kDepth = kWordDepth;

  LOCKSTEP_INLINE void sums(const auto* group, const auto* queries, int64_t runs, GroupSums& out) const {
    std::uint32_t offsets[kGroupRows] = {};
    for (int64_t run = 0; run < runs; ++run) {
      for (int first = 0; first < kGroupRows; first += kLanes)
        store(offsets + first, load<Bits>(offsets + first) + load<Bits>(group[run].offsets + first));
    }
    const auto sum = [&](auto strip) {
      Tile::add(strip, group, queries, runs);
      strip.write(offsets, out);
    };
    // It takes ten sums at once to hide the latency of a dot product.
    if constexpr (kRegisters == 32) {
      sum(Strip<0, 8>());
      sum(Strip<8, 8>());
    } else {
      sum(Strip<0, 6>());
      sum(Strip<6, 5>());
      sum(Strip<11, 5>());
    }
  }
};

/// Where `Dot` has bytes. The second part is the outer digits of both terms.
template <typename Dot>
struct VnniHeadTile : WordHeadTile<VnniHeadTile<Dot>> {
  using QueryRun = WordQueries<2>;
  using KeyRun = WordGroup<2>;
  using ShareRun = QueryRun;
  using ValueRun = KeyRun;

  static LOCKSTEP_INLINE void lay_out(const Raised<kWordDepth>& raised, int first, QueryRun& run) {
    for (int k = 0; k < kWordDepth; k += 2) {
      const Bits a = raised.at(k);
      const Bits b = raised.at(k + 1);
      store(run.pairs[k / 2][0] + first, raised_words(a, b));
      store(run.pairs[k / 2][1] + first, outer_digits(a, b) ^ 0x80800000);
    }
  }

  static void lay_out(const Raised<kWordDepth>& raised, int first, KeyRun& run) {
    Ints total = {};
    for (int k = 0; k < kWordDepth; k += 2) {
      const Bits a = raised.at(k);
      const Bits b = raised.at(k + 1);
      const Bits outer = outer_digits(a, b) ^ 0x8080;
      const auto words = __builtin_bit_cast(Ints, join_words(signed_word(a), signed_word(b)));
      const auto bytes = __builtin_bit_cast(Ints, outer << 16 | outer >> 16);
      store(run.pairs[k / 2][0] + first, words);
      store(run.pairs[k / 2][1] + first, bytes);
      total = Dot::bytes(Dot::words(total, splat(0x00010001), words), splat(0x01010101), bytes);
    }
    store(run.offsets + first, total * -128);
  }

  static LOCKSTEP_INLINE void add(auto& strip, const KeyRun* group, const QueryRun* queries, int64_t runs) {
    strip.template add_pairs<Dot::words, Dot::bytes>(group, queries, runs);
  }
};

}  // namespace
}  // namespace lockstep::exact::cpu
