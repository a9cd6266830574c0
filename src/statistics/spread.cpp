#include "statistics/spread.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace lockstep {

std::size_t Spread::worst_window() const {
  return std::ranges::max_element(windows, {}, [](double mean) { return std::abs(mean); }) - windows.begin();
}

Spread spread_between(const TokenTable& table, std::span<const float> from, std::span<const float> to) {
  Spread spread;
  double squares = 0;
  for (size_t start = 0; start < table.scored.size(); start += table.seq_len) {
    double sum = 0;
    std::int64_t count = 0;
    for (size_t i = start; i < start + table.seq_len; ++i) {
      if (table.scored[i] == 0) continue;
      ++count;
      if (std::bit_cast<std::uint32_t>(from[i]) == std::bit_cast<std::uint32_t>(to[i])) continue;
      if (spread.unequal++ == 0) spread.first_unequal_at = spread.largest_at = i;
      const double difference = static_cast<double>(to[i]) - from[i];
      sum += difference;
      squares += difference * difference;
      ++spread.decades.at(std::ranges::upper_bound(kDecadeEdges, std::abs(difference)) -
                          kDecadeEdges.begin());
      if (std::abs(difference) > spread.largest) {
        spread.largest = std::abs(difference);
        spread.largest_at = i;
      }
    }
    spread.tokens += count;
    spread.token_counts.push_back(count);
    spread.windows.push_back(count == 0 ? 0 : sum / static_cast<double>(count));
  }
  if (spread.unequal > 0) spread.rms = std::sqrt(squares / static_cast<double>(spread.tokens));
  return spread;
}

}  // namespace lockstep
