#pragma once

#include <cmath>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

/// What the tests of the reference measure with, in float64.
namespace lockstep::test {

using Floats = std::vector<float>;
using Span = std::span<const float>;

inline Span row(const Floats& values, std::int64_t i, std::int64_t width) {
  return Span(values).subspan(i * width, width);
}

inline double dot(Span a, Span b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(), std::multiplies<double>());
}

/// The largest magnitude that it has been shown, or NaN if one was.
struct Worst {
  void add(double error) {
    if (std::isnan(error) || std::fabs(error) > value) value = std::fabs(error);
  }
  double value = 0;
};

}  // namespace lockstep::test
