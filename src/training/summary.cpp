#include "training/summary.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "core/text.hpp"
#include "statistics/bootstrap.hpp"

namespace lockstep::training {
namespace {

/// The chance that Student's t is within `limit` of 0. Whole degrees of freedom make it a finite series
/// (Abramowitz and Stegun, 26.7.3 and 26.7.4).
double chance_within(double limit, int freedom) {
  const double angle = std::atan(limit / std::sqrt(freedom));
  const double cosine = std::cos(angle);
  const bool is_odd = freedom % 2 == 1;
  double series = 0;
  double term = is_odd ? cosine : 1;
  for (int power = freedom % 2; power <= freedom - 2; power += 2) {
    series += term;
    term *= cosine * cosine * (power + 1) / (power + 2);
  }
  return is_odd ? (angle + std::sin(angle) * series) * 2 / std::numbers::pi : std::sin(angle) * series;
}

std::string percent(double share) { return std::isnan(share) ? "" : fmt::format("{:.2f}", 100 * share); }

struct Estimate {
  /// Values lie between `least` and 1, and so the interval is cut off there.
  Estimate(const std::vector<double>& values, double least)
      : mean(std::accumulate(values.begin(), values.end(), 0.0) / std::ssize(values)) {
    const int freedom = static_cast<int>(values.size()) - 1;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    deviation = std::sqrt(squares / freedom);
    // Values that all happen to be equal say nothing of their spread.
    if (std::isnan(deviation) || deviation < 1e-12) return;
    double limit = 0;
    for (int bit = 3; bit > -40; --bit) {
      if (const double wider = limit + std::ldexp(1.0, bit); chance_within(wider, freedom) <= 0.95)
        limit = wider;
    }
    const double reach = limit * deviation / std::sqrt(freedom + 1);
    interval = {std::max(mean - reach, least), std::min(mean + reach, 1.0)};
  }

  Json interval_json() const { return interval ? Json{interval->low, interval->high} : Json(); }

  std::string as_percent() const {
    return percent(mean) +
           (interval ? fmt::format(" ({} to {})", percent(interval->low), percent(interval->high)) : "");
  }

  double mean;
  double deviation;                  ///< One value has NaN.
  std::optional<Interval> interval;  ///< Student's, at 95%.
};

bool has_diverged(const Run& run) { return std::isnan(run.epochs.back().accuracy); }

/// What the intervals support.
std::string finding(const std::vector<Run>& runs, const std::vector<Run>& first, const Estimate& difference) {
  if (std::ranges::any_of(runs, has_diverged)) return "diverged";
  if (&runs == &first) return "";
  if (std::ranges::any_of(first, has_diverged)) return "the first diverged";
  if (std::ranges::equal(runs, first, {}, &Run::weights_digest, &Run::weights_digest)) return "same weights";
  if (!difference.interval) return "needs more seeds";
  return difference.interval->low > 0    ? "better"
         : difference.interval->high < 0 ? "worse"
                                         : "no clear difference";
}

Json keys_of(const Condition& condition) {
  return {{"rounding", condition.rounding_name()},
          {"rings", condition.rings},
          {"deterministic", condition.deterministic},
          {"repeat", condition.repeat}};
}

Json row_of(const Condition& condition, std::int64_t seed, const Run& run) {
  Json row = keys_of(condition);
  row["seed"] = seed;
  for (const Epoch& epoch : run.epochs) {
    row["accuracy"].push_back(epoch.accuracy);
    row["loss"].push_back(epoch.loss);
    row["seconds"].push_back(epoch.seconds);
    row["distance"].push_back(epoch.distance);
  }
  row["weights_digest"] = run.weights_digest;
  row["state"] = run.file;
  return row;
}

/// The median, which leaves out what the very first epoch spends on loading kernels.
double usual_seconds(const std::vector<Run>& runs) {
  std::vector<double> seconds;
  for (const Run& run : runs) {
    for (const Epoch& epoch : run.epochs) seconds.push_back(epoch.seconds);
  }
  std::ranges::sort(seconds);
  return seconds[(seconds.size() - 1) / 2];
}

}  // namespace

std::vector<std::string> names_of(const Plan& plan) {
  const auto varies = [&](auto part) {
    return std::ranges::count(plan.conditions, std::invoke(part, plan.conditions.front()), part) <
           std::ssize(plan.conditions);
  };
  std::vector<std::string> names;
  for (const Condition& condition : plan.conditions) {
    std::vector<std::string> parts;
    if (varies(&Condition::rounding_name) || plan.conditions.size() == 1)
      parts.push_back(condition.rounding ? condition.rounding_name() : "no rounding");
    if (varies(&Condition::rings)) parts.push_back(counted(condition.rings, "ring"));
    if (varies(&Condition::deterministic))
      parts.emplace_back(condition.deterministic ? "determinism on" : "determinism off");
    if (varies(&Condition::repeat) && !condition.deterministic)
      parts.push_back(fmt::format("repeat {}", condition.repeat));
    names.push_back(fmt::format("{}", fmt::join(parts, ", ")));
  }
  return names;
}

diagnose::Diagnosis summarise(const Plan& plan, const Runs& runs) {
  const std::vector<std::string> names = names_of(plan);
  diagnose::Table each{"table",
                       "Accuracy in percent, and its difference from the first row's, with 95% intervals"};
  diagnose::Table all{"digests", "Each run"};
  diagnose::Diagnosis result;
  for (size_t c = 0; c < runs.size(); ++c) {
    std::vector<double> accuracies;
    std::vector<double> differences;
    for (size_t s = 0; s < plan.seeds.size(); ++s) {
      const Run& run = runs[c][s];
      const Epoch& last = run.epochs.back();
      accuracies.push_back(last.accuracy);
      differences.push_back(last.accuracy - runs.front()[s].epochs.back().accuracy);
      result.facts["runs"].push_back(row_of(plan.conditions[c], plan.seeds[s], run));
      all.rows.push_back(
          {{"condition", names[c]},
           {"seed", std::to_string(plan.seeds[s])},
           {"accuracy", percent(last.accuracy)},
           {"distance",
            c + s == 0 || !std::isfinite(last.distance) ? "" : fmt::format("{:.3g}", last.distance)},
           {"weights_digest", run.weights_digest.substr(0, 16)}});
      if (has_diverged(run)) {
        result.notices.push_back(fmt::format(
            "The run of {} from seed {} diverged: its weights, statistics or logits are not finite.",
            names[c], plan.seeds[s]));
      }
    }
    const Estimate accuracy(accuracies, 0);
    const Estimate difference(differences, -1);
    const double seconds = usual_seconds(runs[c]);
    const std::string found = finding(runs[c], runs.front(), difference);
    Json row = keys_of(plan.conditions[c]);
    row.update({{"accuracy", accuracy.mean},
                {"accuracy_interval", accuracy.interval_json()},
                {"seed_deviation", accuracy.deviation},
                {"epoch_seconds", seconds}});
    if (c > 0)
      row.update({{"difference", difference.mean}, {"difference_interval", difference.interval_json()}});
    if (!found.empty()) row["finding"] = found;
    result.facts["conditions"].push_back(row);
    each.rows.push_back({{"condition", names[c]},
                         {"accuracy", accuracy.as_percent()},
                         {"seed_deviation", percent(accuracy.deviation)},
                         {"difference", c == 0 ? "" : difference.as_percent()},
                         {"finding", found},
                         {"seconds_an_epoch", fmt::format("{:.3g}", seconds)}});
  }
  result.tables = {all, each};
  return result;
}

}  // namespace lockstep::training
