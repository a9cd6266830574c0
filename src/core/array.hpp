#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/digest.hpp"

namespace lockstep {

struct ElementType {
  std::string_view name;
  std::string_view numpy;  ///< Its code in a .npy file, if it has one.
  int bytes;
  int precision;     ///< The bits of its significand, or 0 for an integer.
  int min_exponent;  ///< Of its smallest normal number.
  double largest;

  /// The nearest value that a floating type has, with ties to even.
  double round(double value) const;
  /// How many steps from one value of the type to the next lie between two of its finite values.
  double ulps(double a, double b) const;
};

inline constexpr std::array<ElementType, 6> kElementTypes = {
    {{"float32", "<f4", 4, 24, -126, 0x1.fffffep127},
     {"float16", "<f2", 2, 11, -14, 65504},
     {"bfloat16", "", 2, 8, -126, 0x1.fep127},
     {"float64", "<f8", 8, 53, -1022, 0x1.fffffffffffffp1023},
     {"int32", "<i4", 4, 0, 0, 0},
     {"int64", "<i8", 8, 0, 0, 0}}};

/// The value of a float16.
double widen_half(std::uint16_t bits);

/// An unknown name is bad input.
const ElementType* element_type(std::string_view name);

/// Numbers on the host, row-major, in their own type.
struct Array {
  const ElementType* type = kElementTypes.data();
  std::vector<std::int64_t> shape;
  std::string bytes;

  std::int64_t size() const { return std::ssize(bytes) / type->bytes; }
  double operator[](std::int64_t index) const;
  /// Adds its values to a hash as float64, so that equal values of two types hash alike.
  void hash_values(Hasher& hasher) const;
  bool operator==(const Array&) const = default;
};

}  // namespace lockstep
