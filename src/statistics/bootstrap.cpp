#include "statistics/bootstrap.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/portable_math.hpp"
#include "core/random.hpp"

namespace lockstep {
namespace {

struct WeightedSum {
  double sum = 0;
  double weight = 0;

  void add(double value, std::int64_t count) {
    sum += value * static_cast<double>(count);
    weight += static_cast<double>(count);
  }
  double mean() const { return sum / weight; }
};

WeightedSum total(std::span<const double> values, std::span<const std::int64_t> weights) {
  WeightedSum all;
  for (size_t i = 0; i < values.size(); ++i) all.add(values[i], weights[i]);
  return all;
}

/// The skewness of the leave-one-out means, over 6.
double acceleration(std::span<const double> values, std::span<const std::int64_t> weights) {
  std::vector<WeightedSum> without(values.size(), total(values, weights));
  double centre = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    without[i].add(values[i], -weights[i]);
    centre += without[i].mean();
  }
  centre /= static_cast<double>(values.size());
  double squares = 0;
  double cubes = 0;
  for (const WeightedSum& rest : without) {
    const double deviation = centre - rest.mean();
    squares += deviation * deviation;
    cubes += deviation * deviation * deviation;
  }
  return squares > 0 ? cubes / (6 * squares * std::sqrt(squares)) : 0;
}

}  // namespace

double quantile(const std::vector<double>& sorted, double probability) {
  if (sorted.size() == 1) return sorted.front();
  const double position = probability * static_cast<double>(sorted.size() - 1);
  const size_t below = std::min(static_cast<size_t>(position), sorted.size() - 2);
  return sorted[below] + (position - static_cast<double>(below)) * (sorted[below + 1] - sorted[below]);
}

double weighted_mean(std::span<const double> values, std::span<const std::int64_t> weights) {
  return total(values, weights).mean();
}

Interval bca_interval(std::span<const double> values, std::span<const std::int64_t> weights, double alpha,
                      std::int64_t replicates, std::uint64_t seed) {
  if (std::ranges::all_of(values, [&](double value) { return value == values[0]; }))
    return {values[0], values[0]};

  Random random(seed);
  std::vector<double> means(replicates);
  for (double& mean : means) {
    WeightedSum sample;
    for (size_t n = 0; n < values.size(); ++n) {
      const size_t i = random.below(values.size());
      sample.add(values[i], weights[i]);
    }
    mean = sample.mean();
  }
  std::ranges::sort(means);

  // The share of replicates below the estimate, in which a tie counts half.
  const auto ties = std::equal_range(means.begin(), means.end(), weighted_mean(values, weights));
  const auto doubled_rank = (ties.first - means.begin()) + (ties.second - means.begin());
  const double bias =
      portable::normal_quantile(static_cast<double>(doubled_rank) / static_cast<double>(2 * replicates));
  const double skew = acceleration(values, weights);
  const auto end = [&](double z) {
    return quantile(means, portable::normal_cdf(bias + (bias + z) / (1 - skew * (bias + z))));
  };
  const double z = portable::normal_quantile(alpha / 2);
  return {end(z), end(-z)};
}

}  // namespace lockstep
