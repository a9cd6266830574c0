#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/safetensors.hpp"

/// The small floating-point types, and the tensors that hold a number for each group of a matrix.
namespace lockstep::quantized {

/// The value of each code.
using Table = std::vector<float>;

Table e2m1_values();
Table e4m3_values();
Table e8m0_values();

/// Of an array that need not be aligned.
template <typename Stored>
Stored element(const char* bytes, std::int64_t index) {
  Stored value{};
  std::memcpy(&value, bytes + index * sizeof value, sizeof value);
  return value;
}

/// A tensor's elements as floats, which hold each of them exactly.
class Numbers {
 public:
  /// Of F32, F16, BF16, F8_E8M0 or I8.
  explicit Numbers(const StoredTensor& tensor);
  /// Of bytes that stand for the values in `table`.
  Numbers(StoredTensor tensor, Table table);

  float operator[](std::int64_t index) const {
    const char* bytes = tensor_.bytes.data();
    if (element_bytes_ == 4) return element<float>(bytes, index);
    return (*table_)[element_bytes_ == 2 ? element<std::uint16_t>(bytes, index)
                                         : element<std::uint8_t>(bytes, index)];
  }
  /// The elements from `first` on.
  void read(std::int64_t first, std::span<float> out) const;
  /// All of them.
  Table table() const;

 private:
  StoredTensor tensor_;
  int element_bytes_ = 1;
  std::shared_ptr<const Table> table_;  ///< For every type but float32.
};

/// Fills `out`, of the shape [rows, groups], with a number for each group in some rows of a matrix.
using PerGroup = std::function<void(std::int64_t first_row, std::int64_t groups, std::span<float> out)>;

/// From `number(row, group)`. It is asked for one group's rows together, which suits a transposed tensor.
template <typename Number>
PerGroup per_group(Number number) {
  return [number](std::int64_t first_row, std::int64_t groups, std::span<float> out) {
    const std::int64_t rows = std::ssize(out) / groups;
    for (std::int64_t group = 0; group < groups; ++group) {
      for (std::int64_t row = 0; row < rows; ++row)
        out[row * groups + group] = static_cast<float>(number(first_row + row, group));
    }
  };
}

/// From a tensor of the shape [rows / block_rows, groups].
PerGroup by_row(Numbers numbers, std::int64_t block_rows = 1);

/// Field `index` of a stream of 32-bit words that lie `stride` words apart, counting from the lowest bits.
inline std::uint32_t packed_field(const char* words, std::int64_t stride, std::int64_t index, int bits) {
  const std::int64_t word = index * bits >> 5;
  const auto shift = static_cast<int>(index * bits & 31);
  std::uint32_t field = element<std::uint32_t>(words, word * stride) >> shift;
  if (shift + bits > 32) field |= element<std::uint32_t>(words, (word + 1) * stride) << (32 - shift);
  return field & ((1U << bits) - 1);
}

constexpr std::int64_t parts_of(std::int64_t count, std::int64_t unit) { return (count + unit - 1) / unit; }

}  // namespace lockstep::quantized
