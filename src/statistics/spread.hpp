#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "report/report.hpp"

namespace lockstep {

/// Where the bins of Spread::decades part, in nats.
inline constexpr std::array kDecadeEdges = {1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0};

/// How two columns of losses differ, token by token and window by window.
struct Spread {
  std::int64_t tokens = 0;
  std::int64_t unequal = 0;  ///< Tokens whose losses have other bits.
  double rms = 0;
  double largest = 0;  ///< The largest magnitude.
  /// Places in the table. They mean nothing while all tokens are equal.
  std::size_t first_unequal_at = 0;
  std::size_t largest_at = 0;
  /// The unequal tokens by magnitude: below the first edge, between two edges, and from the last on.
  std::array<std::int64_t, kDecadeEdges.size() + 1> decades{};
  std::vector<double> windows;  ///< Each window's mean difference.
  std::vector<std::int64_t> token_counts;

  /// The window whose mean difference has the largest magnitude.
  std::size_t worst_window() const;
};

/// Of `to` minus `from`, which are finite and laid out as `table` is, over its scored tokens.
Spread spread_between(const TokenTable& table, std::span<const float> from, std::span<const float> to);

}  // namespace lockstep
