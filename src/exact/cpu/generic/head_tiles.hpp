#pragma once

#include "exact/cpu/generic/query_lanes.hpp"

// The two products of attention in version 2 have one form. One side has a query in each lane: its channels,
// or its shares of a block's keys. The other is a group of rows that are the same for all queries: keys, or
// the channels of the values. A path's head tile multiplies them, and has:
//
//   kDepth                          How many terms of the sums make a run.
//   QueryRun, KeyRun                A run of each side of the first product, as the tile lays it out.
//   ShareRun, ValueRun              The same for the second. They may be the first's types.
//   lay_out(raised, first, run)     For any of them: takes kLanes of its queries or rows, from `first` on.
//   sums(group, queries, runs, out) The digit sum of each row with each query.
//
// sums() is called on an object, which lives as long as the work on a block of queries.
namespace lockstep::exact::cpu {
namespace {

inline constexpr int kGroupRows = 16;

/// Of two raised integers: both last digits, and then both leading ones.
LOCKSTEP_INLINE Bits outer_digits(Bits a, Bits b) { return (a & 0x00ff00ff) | (b << 8 & 0xff00ff00); }

/// A run of integers, each plus kRaise. Their top bytes mean nothing.
template <int Depth>
struct Raised {
  LOCKSTEP_INLINE Bits at(int k) const { return load<Bits>(lanes[k]); }

  // One digit of each of the four integers from `k` on, as signed bytes.
  LOCKSTEP_INLINE Bits leading_four(int k) const { return outer(k) >> 16 | (outer(k + 2) & 0xffff0000); }
  LOCKSTEP_INLINE Bits middle_four(int k) const { return join_words(middle(k), middle(k + 2)) ^ 0x80808080; }
  LOCKSTEP_INLINE Bits last_four(int k) const { return join_words(outer(k), outer(k + 2)) ^ 0x80808080; }

  alignas(Bits) std::uint32_t lanes[Depth][kLanes];

 private:
  LOCKSTEP_INLINE Bits outer(int k) const { return outer_digits(at(k), at(k + 1)); }
  LOCKSTEP_INLINE Bits middle(int k) const { return (at(k) >> 8 & 0xff) | (at(k + 1) & 0xffffff00); }
};

struct GroupSums {
  alignas(Bits) std::int32_t of[kGroupRows][kQueries];
};

/// For paths that multiply signed bytes. A run of `Count` queries or rows has, for each four terms and then
/// each place, four digits of every one.
template <int Depth, int Count>
struct alignas(64) ByteRun {
  LOCKSTEP_INLINE void fill(const Raised<Depth>& raised, int first) {
    for (int k = 0; k < Depth; k += 4) {
      // All are read before any is stored, or the compiler would read again after each store.
      const Bits places[] = {raised.leading_four(k), raised.middle_four(k), raised.last_four(k)};
      for (int place = 0; place < 3; ++place) store(fours[k / 4][place] + first, places[place]);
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
