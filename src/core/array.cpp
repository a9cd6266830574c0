#include "core/array.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/error.hpp"
#include "core/escape.hpp"

namespace lockstep {
namespace {

constexpr int kDoubleBias = 1023;
constexpr int kDoubleFraction = 52;

template <typename Value>
Value load(const char* bytes) {
  Value value{};
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

int exponent_of(double value) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> kDoubleFraction & 0x7ff) - kDoubleBias;
}

/// A magnitude's place among those of a floating type, which is its bit pattern there.
std::uint64_t rank(const ElementType& type, double magnitude) {
  const int exponent = std::max(exponent_of(magnitude), type.min_exponent);
  return (static_cast<std::uint64_t>(exponent - type.min_exponent) << (type.precision - 1)) +
         static_cast<std::uint64_t>(std::ldexp(magnitude, type.precision - 1 - exponent));
}

}  // namespace

double widen_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  const double special = fraction == 0 ? HUGE_VAL : std::nan("");
  const double magnitude = exponent == 0x1f ? special
                           : exponent == 0  ? fraction * 0x1p-24
                                            : (fraction + 0x400) * 0x1p-25 * (1 << exponent);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

double ElementType::round(double value) const {
  if (precision > kDoubleFraction) return value;
  // Beside a number this large, float64 has our type's spacing, so the addition does the rounding.
  const int exponent = std::clamp(exponent_of(value), min_exponent, exponent_of(largest) + 1) -
                       (precision - 1) + kDoubleFraction;
  const double shift =
      1.5 * std::bit_cast<double>(static_cast<std::uint64_t>(exponent + kDoubleBias) << kDoubleFraction);
  const double rounded = (value + shift) - shift;
  return std::abs(rounded) > largest ? std::copysign(HUGE_VAL, value) : rounded;
}

double ElementType::ulps(double a, double b) const {
  if (precision == 0) return std::abs(a - b);
  const std::uint64_t first = rank(*this, std::abs(a));
  const std::uint64_t second = rank(*this, std::abs(b));
  return static_cast<double>((a < 0) != (b < 0) ? first + second
                                                : std::max(first, second) - std::min(first, second));
}

const ElementType* element_type(std::string_view name) {
  const auto* found = std::ranges::find(kElementTypes, name, &ElementType::name);
  if (found == kElementTypes.end()) throw bad_input("There is no type {}.", printable(name));
  return found;
}

void Array::hash_values(Hasher& hasher) const {
  constexpr std::int64_t kPiece = 4096;
  std::vector<double> values;
  for (std::int64_t start = 0; start < size(); start += kPiece) {
    values.resize(std::min(kPiece, size() - start));
    for (size_t i = 0; i < values.size(); ++i) values[i] = (*this)[start + static_cast<std::int64_t>(i)];
    hasher.add(bytes_of(values));
  }
}

double Array::operator[](std::int64_t index) const {
  const char* at = bytes.data() + index * type->bytes;
  switch (type->precision) {
    case 0:
      return type->bytes == 4 ? load<std::int32_t>(at) : static_cast<double>(load<std::int64_t>(at));
    case 8:
      return std::bit_cast<float>(static_cast<std::uint32_t>(load<std::uint16_t>(at)) << 16);
    case 11:
      return widen_half(load<std::uint16_t>(at));
    case 24:
      return load<float>(at);
    default:
      return load<double>(at);
  }
}

}  // namespace lockstep
