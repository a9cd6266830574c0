#ifdef __x86_64__

#include "exact/cpu/generic/digit_attention.hpp"
#include "exact/cpu/generic/product.hpp"

namespace lockstep::exact::cpu {
namespace {

/// What LDTILECFG reads: eight registers of 16 rows of 64 bytes.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row = 0;
  std::uint8_t reserved[14] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
static_assert(sizeof(TileConfig) == 64);

/// A constant, because GCC 12's intrinsic declares that it reads only the first eight bytes.
constexpr TileConfig kConfig;

/// While it lives, this thread can use the registers.
struct TileRegisters {
  TileRegisters() { _tile_loadconfig(&kConfig); }
  TileRegisters(const TileRegisters&) = delete;
  TileRegisters& operator=(const TileRegisters&) = delete;
  ~TileRegisters() { _tile_release(); }
};

/// A block is one register's worth of each digit.
struct AmxTile {
  static constexpr int kInputRows = 16;
  static constexpr int kWeightRows = 16;
  static constexpr int kRowBytes = 64;
  static constexpr int kDigitBytes = 16 * kRowBytes;
  static constexpr int kBlockBytes = 3 * kDigitBytes;
  static_assert(kLanes == 16 && kRotation == kRowBytes);

  template <Operand Side>
  static int64_t bytes(int64_t blocks) {
    return blocks * kBlockBytes;
  }

  /// A register's row has four elements of every row of weights, or all elements of one row of inputs.
  template <Operand Side>
  static void lay_out(const Digits& digits, int /*first_row*/, int64_t block, char* out) {
    for (int place = 0; place < 3; ++place) {
      Ints rows[kLanes];
      for (int i = 0; i < kLanes; ++i) rows[i] = digits.four(4 * i, place);
      if constexpr (Side == Operand::inputs) transpose(rows);
      __builtin_memcpy(out + block * kBlockBytes + place * kDigitBytes, rows, sizeof rows);
    }
  }

  /// Adds the six products of a block. The intrinsics take registers only as literals: 0 to 2 are high,
  /// middle and low, 3 is a0, 4 is a2 and then a1, and 5 to 7 are b0 to b2. They are not renamed, so a load
  /// waits for its register's last use, and the weights, which come from farther, each have their own. Those
  /// are read with the hint that spares the inputs' place in the first-level cache.
  static LOCKSTEP_INLINE void add_block(const char* a, const char* b) {
    _tile_stream_loadd(5, b, kRowBytes);
    _tile_loadd(4, a + 2 * kDigitBytes, kRowBytes);
    _tile_dpbssd(2, 4, 5);
    _tile_loadd(3, a, kRowBytes);
    _tile_dpbssd(0, 3, 5);
    _tile_stream_loadd(6, b + kDigitBytes, kRowBytes);
    _tile_dpbssd(1, 3, 6);
    _tile_loadd(4, a + kDigitBytes, kRowBytes);
    _tile_dpbssd(1, 4, 5);
    _tile_dpbssd(2, 4, 6);
    _tile_stream_loadd(7, b + 2 * kDigitBytes, kRowBytes);
    _tile_dpbssd(2, 3, 7);
  }
};

/// The vector units finish each tile while the next is multiplied, two rows for each block.
[[gnu::flatten]] void multiply_on_amx(const Product& product, const Patch& patch) {
  const TileRegisters registers;
  const int64_t blocks = divide_up(product.inputs.width, kRotation);
  alignas(64) std::int32_t parts[3][AmxTile::kInputRows][kLanes];
  TileOfPatch<AmxTile> earlier;
  int64_t finished = 0;
  const auto finish_up_to = [&](int64_t end) {
    for (; finished < smaller(end, earlier.rows()); ++finished) {
      float sums[kLanes];
#pragma GCC unroll 1
      for (int j = 0; j < kLanes; ++j)
        sums[j] = digit_sum(parts[0][finished][j], parts[1][finished][j], parts[2][finished][j]);
      earlier.finish(finished, sums);
    }
  };

  each_tile<AmxTile>(product, patch, [&](const TileOfPatch<AmxTile>& tile) {
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t at = block * AmxTile::kBlockBytes;
      AmxTile::add_block(tile.input_digits() + at, tile.weight_digits() + at);
      for (int64_t row = 2 * block; row < smaller(2 * block + 2, tile.rows()); ++row) tile.fetch(row);
      finish_up_to(2 * block - 2);  // The first blocks leave time for the sums to be stored.
    }
    finish_up_to(AmxTile::kInputRows);
    _tile_stored(0, parts[0], AmxTile::kRowBytes);
    _tile_stored(1, parts[1], AmxTile::kRowBytes);
    _tile_stored(2, parts[2], AmxTile::kRowBytes);
    earlier = tile;
    finished = 0;
  });
  finish_up_to(AmxTile::kInputRows);
}

/// The same products for attention, a vector of queries at a time.
struct AmxHeadTile : TileRegisters {
  static constexpr int kDepth = 64;
  using QueryRun = ByteRun<kDepth, kQueries>;
  struct KeyRun {
    Bits places[3][kGroupRows];
  };
  using ShareRun = QueryRun;
  using ValueRun = KeyRun;

  static LOCKSTEP_INLINE void lay_out(const Raised<kDepth>& raised, int first, QueryRun& run) {
    run.fill(raised, first);
  }

  static void lay_out(const Raised<kDepth>& raised, int /*first*/, KeyRun& run) {
    ByteRun<kDepth, kGroupRows> bytes;
    bytes.fill(raised, 0);
    for (int place = 0; place < 3; ++place) {
      for (int i = 0; i < kLanes; ++i) run.places[place][i] = load<Bits>(bytes.fours[i][place]);
      transpose(run.places[place]);
    }
  }

  void sums(const KeyRun* group, const QueryRun* queries, int64_t runs, GroupSums& out) const {
    constexpr int kStride = sizeof queries->fours[0];
    Bits parts[kQueryVectors][3][kGroupRows];
    // GCC's intrinsics do not declare that they read memory.
    asm volatile("" ::: "memory");
    for (int v = 0; v < kQueryVectors; ++v) {
      _tile_zero(0);
      _tile_zero(1);
      _tile_zero(2);
      for (int64_t run = 0; run < runs; ++run) {
        const auto& a = group[run].places;
        const auto& b = queries[run].fours[0];
        _tile_loadd(7, a[2], kDepth);
        _tile_loadd(5, b[0] + v * kLanes, kStride);
        _tile_dpbssd(2, 7, 5);
        _tile_loadd(3, a[0], kDepth);
        _tile_dpbssd(0, 3, 5);
        _tile_loadd(4, a[1], kDepth);
        _tile_dpbssd(1, 4, 5);
        _tile_loadd(7, b[2] + v * kLanes, kStride);
        _tile_dpbssd(2, 3, 7);
        _tile_loadd(6, b[1] + v * kLanes, kStride);
        _tile_dpbssd(1, 3, 6);
        _tile_dpbssd(2, 4, 6);
      }
      _tile_stored(0, parts[v][0], kDepth);
      _tile_stored(1, parts[v][1], kDepth);
      _tile_stored(2, parts[v][2], kDepth);
    }
    each_cell<kQueryVectors, kGroupRows>([&](int v, int i) {
      store(out.of[i] + v * kLanes, join_sums(parts[v][0][i], parts[v][1][i], parts[v][2][i]));
    });
  }
};

}  // namespace

constinit const ProductKernels kAmxProduct = kProductKernels<AmxTile, multiply_on_amx, 1 << 20>;
constinit const HeadKernels kAmxHeads = kHeadKernels<AmxHeadTile>;

}  // namespace lockstep::exact::cpu

#endif
