#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "exact/backend.hpp"

/// The reference's steps along one row.
namespace lockstep::exact::reference {

using Row = std::vector<float>;

inline float row_sum(const Row& row) {
  std::array<float, kSumLanes> partial{};
  for (size_t i = 0; i < row.size(); ++i) partial[i % kSumLanes] += row[i];
  return fold<kSumLanes>(partial.data());
}

inline void normalise_row(Row& row, const Norm& norm) {
  if (norm.kind == Norm::Kind::none) return;
  const float mean = norm.kind == Norm::Kind::layer ? row_sum(row) / static_cast<float>(row.size()) : 0.0F;
  std::array<float, kSumLanes> squares{};
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] -= mean;
    squares[i % kSumLanes] = fmaf(row[i], row[i], squares[i % kSumLanes]);
  }
  const float factor = norm_factor(fold<kSumLanes>(squares.data()), std::ssize(row), norm.epsilon);
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = fmaf(row[i] * factor, norm.weight != nullptr ? norm.weight[i] : 1.0F,
                  norm.bias != nullptr ? norm.bias[i] : 0.0F);
  }
}

inline std::uint32_t largest_of(const Row& row) {
  std::uint32_t largest = 0;
  for (const float value : row) largest = std::max(largest, magnitude_bits(value));
  return largest;
}

}  // namespace lockstep::exact::reference
