#pragma once

#include "exact/cpu/generic/product.hpp"

// The tile for x86 vectors. Call a = 256 a0 + a1 the word of an element, which fits 16 bits. The digit sum is
// then the sum of a b + (a0 b2 + a2 b0), so two elements take one dot product of words and one of bytes, into
// a single accumulator. Six products of bytes would cost half as much again, and three times the registers.
//
// The price is that the accumulator can overflow. It carries its top byte out to a second one whenever a
// bound on what it has taken in says that it might.
namespace lockstep::exact::cpu {
namespace {

/// The most that one element's bytes can add, even with the inputs' made unsigned.
inline constexpr float kByteProducts = 2 * 256 * 128;

/// What an accumulator can take in, of either sign, after a carry has left it in [0, 2^24). It is 2^24 short
/// of the limit, which is far more than the rounding of the bounds.
inline constexpr float kRoom = 0x1p31F - 0x1p25F;

/// A run of this many elements always fits the room.
inline constexpr int kSafeRun = 4;
inline constexpr float kSafeRunBound = kSafeRun * (kInputRange / 256 * (kWeightRange / 256) + kByteProducts);
static_assert(kSafeRunBound <= kRoom);

/// A block is a binary tree of runs: run 1 is all of it, and the halves of run n are 2n and 2n + 1. For each
/// run that is longer than kSafeRun, this has the largest over a panel's rows of sqrt(sum(a a +
/// kByteProducts)). By the Cauchy-Schwarz inequality, the product of two panels' norms bounds what the run
/// adds to any output.
struct RunNorms {
  static constexpr int kRuns = kRotation / kSafeRun;
  float of[kRuns];
};

LOCKSTEP_INLINE Ints word(const Digits& digits, int k) { return digits.at(k, 0) * 256 + digits.at(k, 1); }

/// Raises `norms` to cover these rows.
LOCKSTEP_INLINE void cover(const Digits& digits, RunNorms& norms) {
  constexpr int kLeaves = RunNorms::kRuns / 2;
  constexpr int kLeafLength = kRotation / kLeaves;
  Floats squares[RunNorms::kRuns];
  for (int leaf = 0; leaf < kLeaves; ++leaf) {
    Floats sum = splat(kLeafLength * kByteProducts);
    for (int k = 0; k < kLeafLength; ++k) {
      const Floats x = to_floats(word(digits, leaf * kLeafLength + k));
      sum = fused(x, x, sum);
    }
    squares[kLeaves + leaf] = sum;
  }
  for (int run = kLeaves - 1; run > 0; --run) squares[run] = squares[2 * run] + squares[2 * run + 1];
  squares[0] = Floats{};
  for (int first = 0; first < RunNorms::kRuns; first += kLanes) {
    transpose(squares + first);
    for (int i = 1; i < kLanes; ++i) squares[first] = larger(squares[first], squares[first + i]);
    float largest[kLanes];
    store(largest, squares[first]);
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) norms.of[first + i] = larger(norms.of[first + i], sqrtf(largest[i]));
  }
}

/// `Dot::words(sum, a, b)` adds to each lane the dot product of two 16-bit numbers. `Dot::bytes` does so for
/// four bytes, unsigned in `a`, and exists if `Dot::kHasBytes`. Without it the bytes are widened to words.
/// Both return the sum: an array that assembly wrote to directly would be kept in memory.
template <typename Dot, int InputRows, int Vectors>
struct WordTile {
  static constexpr int kInputRows = InputRows;
  static constexpr int kWeightRows = Vectors * kLanes;
  static_assert(kInputRows <= kLanes);

  /// Two elements of each row of a panel. The first part has their words. The second has the bytes (b2, b0)
  /// of each weight, or (a0, a2) of each input with 128 added. Widened, an input's take two parts: a0 and a2.
  template <Operand Side>
  struct Pair {
    std::int32_t parts[Side == Operand::inputs && !Dot::kHasBytes ? 3 : 2][kPanelRows<WordTile, Side>];
  };

  template <Operand Side>
  struct alignas(64) Block {
    RunNorms norms;
    Pair<Side> pairs[kRotation / 2];
  };

  /// A panel of weights starts with what each sum starts from, which undoes the inputs' 128.
  template <Operand Side>
  static constexpr int64_t kStartBytes = Side == Operand::weights ? kWeightRows * sizeof(std::int32_t) : 0;

  template <Operand Side>
  static int64_t bytes(int64_t blocks) {
    return kStartBytes<Side> + blocks * sizeof(Block<Side>);
  }

  template <Operand Side>
  static void lay_out(const Digits& digits, int first_row, int64_t index, char* out) {
    Block<Side>& block = reinterpret_cast<Block<Side>*>(out + kStartBytes<Side>)[index];
    if (first_row == 0) block.norms = {};
    cover(digits, block.norms);
    Ints byte_sums = {};
    for (int k = 0; k < kRotation; k += 2) {
      const auto put = [&](int part, Ints value) {
        __builtin_memcpy(block.pairs[k / 2].parts[part] + first_row, &value,
                         smaller(kLanes, kPanelRows<WordTile, Side>) * sizeof(std::int32_t));
      };
      const Ints leading[2] = {digits.at(k, 0), digits.at(k + 1, 0)};
      const Ints last[2] = {digits.at(k, 2), digits.at(k + 1, 2)};
      put(0, join_words(word(digits, k), word(digits, k + 1)));
      if constexpr (Side == Operand::weights) {
        put(1, join_bytes(last[0], leading[0], last[1], leading[1]));
        if constexpr (Dot::kHasBytes) byte_sums += last[0] + leading[0] + last[1] + leading[1];
      } else if constexpr (Dot::kHasBytes) {
        put(1, join_bytes(leading[0], last[0], leading[1], last[1]) ^ static_cast<std::int32_t>(0x80808080U));
      } else {
        put(1, join_words(leading[0], leading[1]));
        put(2, join_words(last[0], last[1]));
      }
    }
    if constexpr (Side == Operand::weights) {
      char* start = out + first_row * sizeof(std::int32_t);
      store(start, (index == 0 ? Ints{} : load<Ints>(start)) - byte_sums * 128);
    }
  }

  static void sums(const char* inputs, const char* weights, int64_t blocks, float* out) {
    Ints low[kInputRows][Vectors];
    // These are touched so seldom that they can stay in memory, which `volatile` makes sure of.
    volatile Ints high[kInputRows][Vectors];
    each_sum([&](int i, int v) {
      const auto start = load<Ints>(weights + v * sizeof(Ints));
      high[i][v] = start >> 24;
      low[i][v] = start & 0xffffff;
    });
    const auto* a = reinterpret_cast<const Block<Operand::inputs>*>(inputs);
    const auto* b = reinterpret_cast<const Block<Operand::weights>*>(weights + kStartBytes<Operand::weights>);
    float room = kRoom;
    for (; blocks > 0; --blocks, ++a, ++b) {
      const auto* a_pair = a->pairs;
      const auto* b_pair = b->pairs;
      // Goes through the block in the longest runs that fit the room that a carry makes.
      unsigned run = 1;
      int pairs = kRotation / 2;
      do {
        float bound = kSafeRunBound;
        for (; run < RunNorms::kRuns; run *= 2, pairs /= 2) {
          if (const float product = a->norms.of[run] * b->norms.of[run]; product <= kRoom) {
            bound = product;
            break;
          }
        }
        if (bound > room) {
          each_sum([&](int i, int v) {
            high[i][v] = high[i][v] + (low[i][v] >> 24);
            low[i][v] &= 0xffffff;
          });
          room = kRoom;
        }
        room -= bound;
        const auto* end = a_pair + pairs;
        do {
          fetch_ahead(a_pair);
          add(*a_pair++, *b_pair++, low);
        } while (a_pair != end);
        const int levels = __builtin_ctz(++run);
        run >>= levels;
        pairs <<= levels;
      } while (run != 1);
    }
    // Both parts are below 2^24 and so convert exactly, which leaves one rounding.
    each_sum([&](int i, int v) {
      store(out + i * kWeightRows + v * kLanes, fused(to_floats(high[i][v] + (low[i][v] >> 24)),
                                                      splat(0x1p24F), to_floats(low[i][v] & 0xffffff)));
    });
  }

 private:
  using Words = std::int16_t __attribute__((vector_size(sizeof(Ints))));

  template <typename Body>
  static LOCKSTEP_INLINE void each_sum(Body body) {
    each_cell<kInputRows, Vectors>(body);
  }

  /// A task's weights stay in the core's cache, and its inputs stream past them from the shared one, faster
  /// than a Xeon fetches them unasked.
  static LOCKSTEP_INLINE void fetch_ahead(const Pair<Operand::inputs>* pair) {
    constexpr int kPairsAhead = 16;
    for (size_t line = 0; line < sizeof *pair; line += 64)
      __builtin_prefetch(reinterpret_cast<const char*>(pair + kPairsAhead) + line);
  }

  static LOCKSTEP_INLINE void add(const Pair<Operand::inputs>& a, const Pair<Operand::weights>& b,
                                  Ints (&sums)[kInputRows][Vectors]) {
    const auto weights = [&](int part, int v) { return load<Ints>(b.parts[part] + v * kLanes); };
    each_sum([&](int i, int v) { sums[i][v] = Dot::words(sums[i][v], splat(a.parts[0][i]), weights(0, v)); });
    if constexpr (Dot::kHasBytes) {
      each_sum(
          [&](int i, int v) { sums[i][v] = Dot::bytes(sums[i][v], splat(a.parts[1][i]), weights(1, v)); });
    } else {
      const auto upper = [](Ints x) { return __builtin_bit_cast(Ints, __builtin_bit_cast(Words, x) >> 8); };
      each_sum([&](int i, int v) {
        sums[i][v] = Dot::words(sums[i][v], splat(a.parts[1][i]), upper(weights(1, v) << 8));
      });
      each_sum([&](int i, int v) {
        sums[i][v] = Dot::words(sums[i][v], splat(a.parts[2][i]), upper(weights(1, v)));
      });
    }
  }
};

}  // namespace
}  // namespace lockstep::exact::cpu
