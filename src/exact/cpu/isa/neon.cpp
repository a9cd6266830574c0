#ifdef __aarch64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/floats.hpp"
#include "exact/cpu/generic/product.hpp"

namespace lockstep::exact::cpu {
namespace {

/// Adds the six products of four terms to the three sums of four rows by `Vectors` vectors. `a(place)` is
/// where the rows' digits are, and `b(place, vector)` the others'.
template <int Vectors, typename A, typename B>
LOCKSTEP_INLINE void add_products(A a, B b, int32x4_t (&sums)[3][Vectors][kLanes]) {
  each_cell<3 * Vectors, 3>([&](int vector, int a_place) {
    const int place = vector / Vectors + a_place;
    if (place > 2) return;
    const auto ours = load<int8x16_t>(a(a_place));
    const auto theirs = load<int8x16_t>(b(vector / Vectors, vector % Vectors));
    int32x4_t* rows = sums[place][vector % Vectors];
    rows[0] = vdotq_laneq_s32(rows[0], theirs, ours, 0);
    rows[1] = vdotq_laneq_s32(rows[1], theirs, ours, 1);
    rows[2] = vdotq_laneq_s32(rows[2], theirs, ours, 2);
    rows[3] = vdotq_laneq_s32(rows[3], theirs, ours, 3);
  });
}

/// The six products of digits, into three accumulators. A panel has, for each four elements and then each
/// digit, four bytes of every row.
struct NeonTile {
  static constexpr int kVectors = 2;
  static constexpr int kInputRows = kLanes;
  static constexpr int kWeightRows = kVectors * kLanes;

  template <Operand Side>
  static int64_t bytes(int64_t blocks) {
    return blocks * kRotation * 3 * kPanelRows<NeonTile, Side>;
  }

  template <Operand Side>
  static void lay_out(const Digits& digits, int first_row, int64_t block, char* out) {
    out += bytes<Side>(block) + 4 * first_row;
    for (int k = 0; k < kRotation; k += 4) {
      for (int place = 0; place < 3; ++place, out += 4 * kPanelRows<NeonTile, Side>) {
        store(out, digits.four(k, place));
      }
    }
  }

  static void sums(const char* a, const char* b, int64_t blocks, float* out) {
    int32x4_t sums[3][kVectors][kInputRows] = {};
    for (const char* end = a + bytes<Operand::inputs>(blocks); a != end;
         a += 3 * sizeof(Ints), b += 3 * kVectors * sizeof(Ints)) {
      add_products([&](int place) { return a + place * sizeof(Ints); },
                   [&](int place, int v) { return b + (place * kVectors + v) * sizeof(Ints); }, sums);
    }
    std::int32_t parts[3][kInputRows * kWeightRows];
    each_cell<3 * kVectors, kInputRows>([&](int vector, int i) {
      const int place = vector / kVectors;
      const int v = vector % kVectors;
      store(parts[place] + i * kWeightRows + v * kLanes, sums[place][v][i]);
    });
    for (int i = 0; i < kInputRows * kWeightRows; ++i)
      out[i] = digit_sum(parts[0][i], parts[1][i], parts[2][i]);
  }
};

struct NeonHeadTile {
  static constexpr int kDepth = 16;
  using QueryRun = ByteRun<kDepth, kQueries>;
  using KeyRun = ByteRun<kDepth, kGroupRows>;
  using ShareRun = QueryRun;
  using ValueRun = KeyRun;

  template <typename Run>
  static LOCKSTEP_INLINE void lay_out(const Raised<kDepth>& raised, int first, Run& run) {
    run.fill(raised, first);
  }

  void sums(const KeyRun* group, const QueryRun* queries, int64_t runs, GroupSums& out) const {
    for (int first = 0; first < kGroupRows; first += kLanes) {
      int32x4_t sums[3][kQueryVectors][kLanes] = {};
      for (int64_t run = 0; run < runs; ++run) {
#pragma GCC unroll 1
        for (int k = 0; k < kDepth / 4; ++k) {
          add_products([&](int place) { return group[run].fours[k][place] + first; },
                       [&](int place, int v) { return queries[run].fours[k][place] + v * kLanes; }, sums);
        }
      }
      each_cell<kQueryVectors, kLanes>([&](int v, int i) {
        const auto part = [&](int place) { return __builtin_bit_cast(Bits, sums[place][v][i]); };
        store(out.of[first + i] + v * kLanes, join_sums(part(0), part(1), part(2)));
      });
    }
  }
};

}  // namespace

constinit const FloatKernels kNeonFloats = kFloatKernels;
constinit const ProductKernels kNeonProduct = kProductKernels<NeonTile>;
constinit const HeadKernels kNeonHeads = kHeadKernels<NeonHeadTile>;

}  // namespace lockstep::exact::cpu

#endif
