#pragma once

#include <cstdint>
#include <vector>

#include "weights/quantized/numbers.hpp"
#include "weights/weight.hpp"

namespace lockstep::quantized {

/// Where the codes of a matrix lie in their tensor. A stream of codes starts at the lowest bits.
enum class Packing {
  rows,         ///< Each row of the matrix is a stream, and all streams have one length.
  signed_rows,  ///< The same, of signed bytes. A code is its byte plus 128.
  high_first,   ///< The same, of four bits, but a byte's high half comes first.
  gptq,         ///< 32-bit words. Each column of the tensor is the stream of a row of the matrix.
  awq,          ///< Words of the shape [width, rows / 8], each with one column of eight rows.
};

/// The place of a row's four bits in AWQ's word, which holds the rows 0, 2, 4, 6, 1, 3, 5, 7.
constexpr int awq_place(std::int64_t row) { return static_cast<int>(row % 8 / 2 + row % 2 * 4); }

/// What all the formats come to: a code for each value, and a few numbers for each group of a row's values.
/// A value is one of these, with each step rounded to float32:
///
///     (code - zero) * scale        table[code] * scale        code * scale + offset
struct CodedMatrix {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  int bits = 0;
  Packing packing = Packing::rows;
  StoredTensor codes;
  Table table;  ///< Empty for integers.

  std::int64_t group = 0;  ///< The neighbours that make a group. A row's last group may have fewer.
  /// Each column's group, where those are not neighbours. For integers without offsets.
  std::vector<std::int32_t> group_of;

  PerGroup scales;
  float zero = 0;
  PerGroup zeros;  ///< If set, they are added to `zero`.
  PerGroup offsets;

  std::int64_t groups() const { return parts_of(width, group); }
};

/// The tensors' shapes must have been checked. The pages of `parts` are given back after each pass over the
/// matrix, and no sooner, since with GPTQ's and AWQ's packing each row has a share in every page.
Weight::Decoder matrix_decoder(CodedMatrix matrix, std::vector<StoredTensor> parts);

/// A byte for each code of a stream that has a whole number of them.
std::vector<std::uint8_t> stream_codes(std::string_view stream, int bits);

}  // namespace lockstep::quantized
