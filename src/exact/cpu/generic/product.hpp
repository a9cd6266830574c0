#pragma once

#include "exact/cpu/generic/vectors.hpp"

// Packing and multiplying, around a path's `Tile`. A panel is its rows' steps, and then their digits as the
// tile lays them out. A tile has:
//
//   kInputRows, kWeightRows    Its shape. The second is a multiple of kLanes, and divides kLogitGroup.
//   bytes<Side>(blocks)        The size of a panel's digits, for that many blocks of kRotation.
//   lay_out<Side>(digits, first_row, block, out)
//                              Takes a block of kLanes rows. Rows and blocks both come in order.
//   sums(inputs, weights, blocks, out)
//                              The digit_sum() of each pair of rows, for multiply().
namespace lockstep::exact::cpu {
namespace {

/// The digit_bytes() of one block, with a row in each lane.
struct Digits {
  /// As digit() gives it.
  LOCKSTEP_INLINE Ints at(int k, int place) const { return load<Ints>(bytes[k]) << (8 + 8 * place) >> 24; }
  /// The digits in one place of four elements from `k` on, a byte each.
  LOCKSTEP_INLINE Ints four(int k, int place) const;

  alignas(Ints) std::uint32_t bytes[kRotation][kLanes];
};

LOCKSTEP_INLINE Ints join_bytes(Ints a, Ints b, Ints c, Ints d) {
  return (a & 0xff) | (b & 0xff) << 8 | (c & 0xff) << 16 | d << 24;
}

LOCKSTEP_INLINE Ints Digits::four(int k, int place) const {
  return join_bytes(at(k, place), at(k + 1, place), at(k + 2, place), at(k + 3, place));
}

template <typename Tile, Operand Side>
constexpr int kPanelRows = Side == Operand::inputs ? Tile::kInputRows : Tile::kWeightRows;

template <typename Tile, Operand Side>
constexpr int64_t kStepBytes = round_up(kPanelRows<Tile, Side> * sizeof(float), 64);

template <typename Tile, Operand Side>
int64_t panel_bytes(int64_t width) {
  return kStepBytes<Tile, Side> + Tile::template bytes<Side>(divide_up(width, kRotation));
}

/// The Hadamard transform of `Count` vectors.
template <int Count>
LOCKSTEP_INLINE void butterflies(Floats* x) {
  each_cell<__builtin_ctz(Count), Count>([&](int round, int i) {
    const int stride = 1 << round;
    if ((i & stride) != 0) return;
    const Floats sum = x[i] + x[i + stride];
    x[i + stride] = x[i] - x[i + stride];
    x[i] = sum;
  });
}

/// Rotates kLanes rows from `first_row` on into `out`, with a row in each lane and zeros for those that
/// are missing. Returns each one's largest magnitude_bits().
inline Ints rotate(const Rows rows, int64_t first_row, float* out) {
  constexpr int kSquares = kRotation / kLanes;
  Ints largest = {};
  for (int64_t first = 0; first < rows.width; first += kRotation, out += kRotation * kLanes) {
    // The rounds with strides below kLanes come first, and stay within a square.
    for (int s = 0; s < kSquares; ++s) {
      Floats square[kLanes];
      LOCKSTEP_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        const int64_t row = first_row + i;
        square[i] =
            row < rows.count ? load<Floats>(rows.data + row * rows.stride + first + s * kLanes) : Floats{};
      }
      transpose(square);
      butterflies<kLanes>(square);
      LOCKSTEP_UNROLL
      for (int i = 0; i < kLanes; ++i) store(out + (s * kLanes + i) * kLanes, square[i]);
    }
    for (int i = 0; i < kLanes; ++i) {
      Floats across[kSquares];
      LOCKSTEP_UNROLL
      for (int s = 0; s < kSquares; ++s) across[s] = load<Floats>(out + (s * kLanes + i) * kLanes);
      butterflies<kSquares>(across);
      LOCKSTEP_UNROLL
      for (int s = 0; s < kSquares; ++s) {
        store(out + (s * kLanes + i) * kLanes, across[s]);
        largest = larger(largest, __builtin_bit_cast(Ints, across[s]) & 0x7fffffff);
      }
    }
  }
  return largest;
}

template <typename Tile, Operand Side>
void pack_panel(const Rows& rows, float* scratch, char* panel) {
  for (int first_row = 0; first_row < kPanelRows<Tile, Side>; first_row += kLanes) {
    const Ints largest = rotate(rows, first_row, scratch);
    float factors[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      const RowScale scale = row_scale(largest[i], range_of(Side, rows.width));
      factors[i] = scale.factor;
      store(panel + (first_row + i) * sizeof(float), scale.step);
    }
    const float* rotated = scratch;
    for (int64_t block = 0; block < rows.width / kRotation; ++block) {
      Digits digits;
      for (int k = 0; k < kRotation; ++k, rotated += kLanes) {
        // Unrolled first, the loop would not be vectorised.
#pragma GCC unroll 1
        for (int i = 0; i < kLanes; ++i) digits.bytes[k][i] = digit_bytes(rotated[i], factors[i]);
      }
      Tile::template lay_out<Side>(digits, first_row, block, panel + kStepBytes<Tile, Side>);
    }
  }
}

/// One tile of a patch: its operands, and the way from its digit sums to outputs.
template <typename Tile>
class TileOfPatch {
 public:
  static constexpr int kColumns = Tile::kWeightRows;
  static_assert(kColumns % kLanes == 0 && kLogitGroup % kColumns == 0);

  TileOfPatch() = default;
  /// The one that starts at these rows of the inputs and of the weights.
  LOCKSTEP_INLINE TileOfPatch(const Product& product, const Patch& patch, int64_t input, int64_t weight)
      : inputs_(panel<Operand::inputs>(product.inputs, input)),
        weights_(panel<Operand::weights>(product.weights, weight)),
        rows_(smaller(Tile::kInputRows, patch.inputs.last - input)),
        columns_(smaller(kColumns, patch.weights.last - weight)),
        stride_(patch.stride) {
    const int64_t at = (input - patch.inputs.first) * stride_ + (weight - patch.weights.first);
    out_ = patch.out + at;
    if (patch.residual != nullptr) residual_ = patch.residual + at;
    for (int64_t j = 0; product.bias != nullptr && j < columns_; j += kLanes)
      store(biases_ + j, load_first(product.bias + weight + j, columns_ - j));
  }

  LOCKSTEP_INLINE const char* input_digits() const { return inputs_ + kStepBytes<Tile, Operand::inputs>; }
  LOCKSTEP_INLINE const char* weight_digits() const { return weights_ + kStepBytes<Tile, Operand::weights>; }
  LOCKSTEP_INLINE int64_t rows() const { return rows_; }

  /// Asks for the memory that finish() will need.
  LOCKSTEP_INLINE void fetch(int64_t row) const {
    for (int j = 0; j < kColumns && j < columns_; j += kMaxLanes) {
      __builtin_prefetch(out_ + row * stride_ + j, 1, 2);
      if (residual_ != nullptr) __builtin_prefetch(residual_ + row * stride_ + j, 0, 2);
    }
  }

  LOCKSTEP_INLINE void finish(int64_t row, const float* sums) const {
    const auto step = load<float>(inputs_ + row * sizeof(float));
    float steps[kColumns];
    float values[kColumns];
    __builtin_memcpy(steps, weights_, sizeof steps);
#pragma GCC unroll 1
    for (int j = 0; j < kColumns; ++j) values[j] = linear_value(sums[j], step, steps[j], biases_[j]);
    for (int j = 0; j < kColumns && j < columns_; j += kLanes) {
      auto value = load<Floats>(values + j);
      if (residual_ != nullptr) value += load_first(residual_ + row * stride_ + j, columns_ - j);
      store_first(out_ + row * stride_ + j, value, columns_ - j);
    }
  }

 private:
  template <Operand Side>
  static LOCKSTEP_INLINE const char* panel(const Packed& packed, int64_t row) {
    return static_cast<const char*>(packed.data) +
           row / kPanelRows<Tile, Side> * panel_bytes<Tile, Side>(packed.width);
  }

  const char* inputs_ = nullptr;
  const char* weights_ = nullptr;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t stride_ = 0;
  const float* residual_ = nullptr;
  float* out_ = nullptr;
  float biases_[kColumns] = {};
};

/// A panel of inputs meets all the weights in turn, and so stays in the nearest cache that holds it.
template <typename Tile, typename Body>
LOCKSTEP_INLINE void each_tile(const Product& product, const Patch& patch, Body body) {
  for (int64_t i = patch.inputs.first; i < patch.inputs.last; i += Tile::kInputRows) {
    for (int64_t j = patch.weights.first; j < patch.weights.last; j += Tile::kWeightRows)
      body(TileOfPatch<Tile>(product, patch, i, j));
  }
}

template <typename Tile>
void multiply(const Product& product, const Patch& patch) {
  each_tile<Tile>(product, patch, [&](const TileOfPatch<Tile>& tile) {
    for (int64_t row = 0; row < tile.rows(); ++row) tile.fetch(row);
    alignas(64) float sums[Tile::kInputRows * Tile::kWeightRows];
    Tile::sums(tile.input_digits(), tile.weight_digits(), divide_up(product.inputs.width, kRotation), sums);
    for (int64_t row = 0; row < tile.rows(); ++row) tile.finish(row, sums + row * Tile::kWeightRows);
  });
}

template <typename Tile, auto Multiply = multiply<Tile>, int64_t CachedBytes = 256 << 10>
constexpr ProductKernels kProductKernels = {
    {Tile::kInputRows, panel_bytes<Tile, Operand::inputs>, pack_panel<Tile, Operand::inputs>},
    {Tile::kWeightRows, panel_bytes<Tile, Operand::weights>, pack_panel<Tile, Operand::weights>},
    Multiply,
    CachedBytes};

}  // namespace
}  // namespace lockstep::exact::cpu
