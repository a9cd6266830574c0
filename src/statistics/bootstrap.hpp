#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lockstep {

struct Interval {
  double low = 0;
  double high = 0;
};

/// Interpolates linearly between the order statistics.
double quantile(const std::vector<double>& sorted, double probability);

double weighted_mean(std::span<const double> values, std::span<const std::int64_t> weights);

/// The bias-corrected and accelerated (BCa) bootstrap interval of the weighted mean, at confidence
/// 1 - alpha. Each value is resampled with its weight. Values that are all equal give a point.
Interval bca_interval(std::span<const double> values, std::span<const std::int64_t> weights, double alpha,
                      std::int64_t replicates, std::uint64_t seed);

}  // namespace lockstep
