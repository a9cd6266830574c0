#include "weights/quantized/numbers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/array.hpp"

namespace lockstep::quantized {
namespace {

/// A sign, an exponent and a fraction, with subnormal numbers and no infinity.
Table small_floats(int exponent_bits, int fraction_bits) {
  const int magnitudes = 1 << (exponent_bits + fraction_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const int one = 1 << fraction_bits;
  Table table(2 * magnitudes);
  for (int code = 0; code < magnitudes; ++code) {
    const int exponent = code / one;
    const int significand = code % one + (exponent > 0 ? one : 0);
    table[code] = std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - fraction_bits);
    table[code + magnitudes] = -table[code];
  }
  return table;
}

template <typename Value>
std::shared_ptr<const Table> table_of(int bits, Value value) {
  auto table = std::make_shared<Table>(1 << bits);
  for (std::uint32_t code = 0; code < table->size(); ++code) (*table)[code] = static_cast<float>(value(code));
  return table;
}

}  // namespace

Table e2m1_values() { return small_floats(2, 1); }

Table e4m3_values() {
  Table table = small_floats(4, 3);
  table[0x7f] = table[0xff] = NAN;
  return table;
}

Table e8m0_values() {
  Table table(256, NAN);
  for (int code = 0; code < 255; ++code) table[code] = std::ldexp(1.0F, code - 127);
  return table;
}

Numbers::Numbers(const StoredTensor& tensor) : tensor_(tensor) {
  static const std::map<std::string, std::pair<int, std::shared_ptr<const Table>>> types = {
      {"F32", {4, nullptr}},
      {"F16", {2, table_of(16, widen_half)}},
      {"BF16", {2, table_of(16, [](std::uint32_t code) { return std::bit_cast<float>(code << 16); })}},
      {"F8_E8M0", {1, std::make_shared<Table>(e8m0_values())}},
      {"I8", {1, table_of(8, [](std::uint32_t code) { return static_cast<std::int8_t>(code); })}}};
  std::tie(element_bytes_, table_) = types.at(tensor.dtype);
}

Numbers::Numbers(StoredTensor tensor, Table table)
    : tensor_(std::move(tensor)), table_(std::make_shared<Table>(std::move(table))) {}

void Numbers::read(std::int64_t first, std::span<float> out) const {
  for (std::int64_t i = 0; i < std::ssize(out); ++i) out[i] = (*this)[first + i];
}

Table Numbers::table() const {
  Table values(tensor_.bytes.size() / element_bytes_);
  read(0, values);
  return values;
}

PerGroup by_row(Numbers numbers, std::int64_t block_rows) {
  return [numbers = std::move(numbers), block_rows](std::int64_t row, std::int64_t groups,
                                                    std::span<float> out) {
    for (; !out.empty(); out = out.subspan(groups))
      numbers.read(row++ / block_rows * groups, out.first(groups));
  };
}

}  // namespace lockstep::quantized
