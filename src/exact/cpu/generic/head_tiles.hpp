#pragma once

#include "exact/cpu/generic/query_lanes.hpp"

// The two products of attention in version 2 have one form. One side has a query in each lane: its channels,
// or its shares of a block's keys. The other is a group of rows that are the same for all queries: keys, or
// the channels of the values. A path's head tile multiplies them, and has:
//
//   kDepth                          How many terms of the sums make a run.
//   QueryRun, GroupRun              A run of each side, as the tile lays it out.
//   lay_out(raised, first, run)     For either: takes kLanes of its queries or rows, from `first` on.
//   sums(group, queries, runs, out) The digit sum of each row with each query. It is called on an object,
//   which
//                                   lives as long as the work on a block of queries.
namespace lockstep::exact::cpu {
namespace {

inline constexpr int kGroupRows = 16;

/// A run of integers, each plus kRaise. Their top bytes mean nothing.
template <int Depth>
struct Raised {
  LOCKSTEP_INLINE Bits at(int k) const { return load<Bits>(lanes[k]); }

  alignas(Bits) std::uint32_t lanes[Depth][kLanes];
};

struct GroupSums {
  alignas(Bits) std::int32_t of[kGroupRows][kQueries];
};

LOCKSTEP_INLINE Bits join_halves(Bits low, Bits high) { return (low & 0xffff) | high << 16; }
/// Of two raised integers: both last digits, and then both leading ones.
LOCKSTEP_INLINE Bits outer_digits(Bits a, Bits b) { return (a & 0x00ff00ff) | (b << 8 & 0xff00ff00); }

/// For x86 vectors, with `Dot` and the words of word_tile.hpp, but with no carries. The queries' digits stay
/// raised, which spares their hot loop some steps and makes the bytes unsigned. What each sum starts from
/// undoes that.
template <typename Dot>
struct WordHeadTile {
  static constexpr int kDepth = 32;
  static constexpr int kParts = Dot::kHasBytes ? 2 : 3;

  struct alignas(64) QueryRun {
    std::int32_t pairs[kDepth / 2][kParts][kQueries];
  };
  struct alignas(64) GroupRun {
    std::uint32_t starts[kGroupRows];
    std::int32_t pairs[kDepth / 2][kParts][kGroupRows];
  };

  static LOCKSTEP_INLINE void lay_out(const Raised<kDepth>& raised, int first, QueryRun& run) {
    for (int k = 0; k < kDepth; k += 2) {
      const Bits a = raised.at(k);
      const Bits b = raised.at(k + 1);
      auto& parts = run.pairs[k / 2];
      store(parts[0] + first, (a >> 8 & 0xffff) | (b << 8 & 0xffff0000));
      if constexpr (Dot::kHasBytes) {
        store(parts[1] + first, outer_digits(a, b) ^ 0x80800000);
      } else {
        store(parts[1] + first, join_halves(a, b) & 0x00ff00ff);
        store(parts[2] + first, join_halves(leading(a), leading(b)));
      }
    }
  }

  static void lay_out(const Raised<kDepth>& raised, int first, GroupRun& run) {
    Bits raising = {};
    for (int k = 0; k < kDepth; k += 2) {
      Bits words[2];
      Bits leads[2];
      Bits lasts[2];
      for (int i = 0; i < 2; ++i) {
        const Bits x = raised.at(k + i);
        leads[i] = leading(x);
        words[i] = leads[i] * 256 + (x >> 8 & 0xff) - 128;
        lasts[i] = (x & 0xff) - 128;
        raising += words[i] + leads[i] + (Dot::kHasBytes ? lasts[i] : Bits{});
      }
      auto& parts = run.pairs[k / 2];
      store(parts[0] + first, join_halves(words[0], words[1]));
      if constexpr (Dot::kHasBytes) {
        store(parts[1] + first,
              outer_digits(join_halves(leads[0], lasts[0]), join_halves(leads[1], lasts[1])));
      } else {
        store(parts[1] + first, join_halves(leads[0], leads[1]));
        store(parts[2] + first, join_halves(lasts[0], lasts[1]));
      }
    }
    store(run.starts + first, -(raising * 128));
  }

  LOCKSTEP_INLINE void sums(const GroupRun* group, const QueryRun* queries, int64_t runs,
                            GroupSums& out) const {
    std::uint32_t starts[kGroupRows] = {};
    for (int64_t run = 0; run < runs; ++run) {
      for (int first = 0; first < kGroupRows; first += kLanes)
        store(starts + first, load<Bits>(starts + first) + load<Bits>(group[run].starts + first));
    }
    // It takes ten sums at once to hide the latency of a dot product.
    if constexpr (kRegisters == 32) {
      strip<0, 8>(starts, group, queries, runs, out);
      strip<8, 8>(starts, group, queries, runs, out);
    } else {
      strip<0, 6>(starts, group, queries, runs, out);
      strip<6, 5>(starts, group, queries, runs, out);
      strip<11, 5>(starts, group, queries, runs, out);
    }
  }

 private:
  static LOCKSTEP_INLINE Bits leading(Bits raised) {
    return __builtin_bit_cast(Bits, __builtin_bit_cast(Ints, raised << 8) >> 24);
  }

  template <int First, int Count>
  static LOCKSTEP_INLINE void strip(const std::uint32_t* starts, const GroupRun* group,
                                    const QueryRun* queries, int64_t runs, GroupSums& out) {
    Ints sums[Count][kQueryVectors];
    each_cell<Count, kQueryVectors>(
        [&](int i, int v) { sums[i][v] = splat(static_cast<std::int32_t>(starts[First + i])); });
    for (; runs > 0; --runs, ++group, ++queries) {
#pragma GCC unroll 2
      for (int pair = 0; pair < kDepth / 2; ++pair) {
        LOCKSTEP_UNROLL
        for (int part = 0; part < kParts; ++part) {
          each_cell<Count, kQueryVectors>([&](int i, int v) {
            const auto ours = load<Ints>(queries->pairs[pair][part] + v * kLanes);
            const Ints theirs = splat(group->pairs[pair][part][First + i]);
            if constexpr (Dot::kHasBytes) {
              sums[i][v] =
                  part == 0 ? Dot::words(sums[i][v], ours, theirs) : Dot::bytes(sums[i][v], ours, theirs);
            } else {
              sums[i][v] = Dot::words(sums[i][v], ours, theirs);
            }
          });
        }
      }
    }
    each_cell<Count, kQueryVectors>([&](int i, int v) { store(out.of[First + i] + v * kLanes, sums[i][v]); });
  }
};

/// For paths that multiply signed bytes. A run of `Count` queries or rows has, for each four terms and then
/// each place, four digits of every one.
template <int Depth, int Count>
struct alignas(64) ByteRun {
  LOCKSTEP_INLINE void fill(const Raised<Depth>& raised, int first) {
    for (int k = 0; k < Depth; k += 4) {
      Bits outer[2];
      Bits middle[2];
      for (int i = 0; i < 2; ++i) {
        const Bits a = raised.at(k + 2 * i);
        const Bits b = raised.at(k + 2 * i + 1);
        outer[i] = outer_digits(a, b);
        middle[i] = (a >> 8 & 0xff) | (b & 0xffffff00);
      }
      auto& places = fours[k / 4];
      store(places[0] + first, outer[0] >> 16 | (outer[1] & 0xffff0000));
      store(places[1] + first, join_halves(middle[0], middle[1]) ^ 0x80808080);
      store(places[2] + first, join_halves(outer[0], outer[1]) ^ 0x80808080);
    }
  }

  std::uint32_t fours[Depth / 4][3][Count];
};

/// A digit sum that is known to fit, from its three parts.
LOCKSTEP_INLINE Bits join_sums(Bits high, Bits middle, Bits low) {
  return (((high << 8) + middle) << 8) + low;
}

}  // namespace
}  // namespace lockstep::exact::cpu
