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
//                              The digit_sum() of each pair of rows. It is called on an object, which lives
//                              as long as the work on a patch.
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

LOCKSTEP_INLINE Ints join_words(Ints low, Ints high) { return (low & 0xffff) | high << 16; }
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

/// Takes a tile's digit sums to outputs. `patch` is the part of the product that the tile covers.
template <typename Tile>
LOCKSTEP_INLINE void finish(const float* sums, const char* inputs, const char* weights, const float* bias,
                            const Patch& patch, int64_t columns) {
  constexpr int kColumns = Tile::kWeightRows;
  float steps[kColumns];
  float biases[kColumns] = {};
  __builtin_memcpy(steps, weights, sizeof steps);
  if (bias != nullptr) __builtin_memcpy(biases, bias + patch.weights.first, columns * sizeof(float));
  for (int64_t i = 0; i < patch.inputs.last - patch.inputs.first; ++i, sums += kColumns) {
    const auto step = load<float>(inputs + i * sizeof(float));
    float values[kColumns];
#pragma GCC unroll 1
    for (int j = 0; j < kColumns; ++j) values[j] = linear_value(sums[j], step, steps[j], biases[j]);
    for (int64_t j = 0; j < columns; j += kLanes) {
      auto value = load<Floats>(values + j);
      if (patch.residual != nullptr) value += load_first(patch.residual + i * patch.stride + j, columns - j);
      store_first(patch.out + i * patch.stride + j, value, columns - j);
    }
  }
}

template <typename Tile>
void multiply(const Product& product, const Patch& patch) {
  constexpr int kRows = Tile::kInputRows;
  constexpr int kColumns = Tile::kWeightRows;
  static_assert(kColumns % kLanes == 0 && kLogitGroup % kColumns == 0);
  const int64_t width = product.inputs.width;
  const Tile tile;
  for (int64_t i = patch.inputs.first; i < patch.inputs.last; i += kRows) {
    const char* inputs =
        static_cast<const char*>(product.inputs.data) + i / kRows * panel_bytes<Tile, Operand::inputs>(width);
    for (int64_t j = patch.weights.first; j < patch.weights.last; j += kColumns) {
      const char* weights = static_cast<const char*>(product.weights.data) +
                            j / kColumns * panel_bytes<Tile, Operand::weights>(width);
      const int64_t at = (i - patch.inputs.first) * patch.stride + (j - patch.weights.first);
      const Patch part = {{i, smaller(i + kRows, patch.inputs.last)},
                          {j, smaller(j + kColumns, patch.weights.last)},
                          patch.residual != nullptr ? patch.residual + at : nullptr,
                          patch.out + at,
                          patch.stride};
      const int64_t columns = part.weights.last - j;
      for (int64_t row = 0; row < part.inputs.last - i; ++row) {
        for (int64_t column = 0; column < columns; column += kMaxLanes) {
          __builtin_prefetch(part.out + row * part.stride + column, 1, 2);
          if (part.residual != nullptr) __builtin_prefetch(part.residual + row * part.stride + column, 0, 2);
        }
      }
      alignas(64) float sums[kRows * kColumns];
      tile.sums(inputs + kStepBytes<Tile, Operand::inputs>, weights + kStepBytes<Tile, Operand::weights>,
                divide_up(width, kRotation), sums);
      if (columns == kColumns) {
        finish<Tile>(sums, inputs, weights, product.bias, part, kColumns);
      } else {
        finish<Tile>(sums, inputs, weights, product.bias, part, columns);
      }
    }
  }
}

template <typename Tile>
constexpr ProductKernels kProductKernels = {
    {Tile::kInputRows, panel_bytes<Tile, Operand::inputs>, pack_panel<Tile, Operand::inputs>},
    {Tile::kWeightRows, panel_bytes<Tile, Operand::weights>, pack_panel<Tile, Operand::weights>},
    multiply<Tile>};

}  // namespace
}  // namespace lockstep::exact::cpu
