#include "drift/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/text.hpp"

namespace lockstep::wording {

Cells cells(const DriftCheck& check) {
  if (!check.measurement) return {};
  const Measurement& measured = *check.measurement;
  const auto amount = [&](double value) {
    if (measured.unit == "relative") return fmt::format("{:.4g}%", 100 * value);
    return fmt::format("{:.4g}{}", value, measured.unit == "nats" ? " nats" : "");
  };
  // A KL may be far below the six places that suit a loss.
  const auto value = [](double x) {
    return x != 0 && std::abs(x) < 1e-3 ? fmt::format("{:.4e}", x) : fmt::format("{:.6f}", x);
  };
  return {value(measured.reference), value(measured.candidate), amount(measured.drift),
          amount(measured.band)};
}

std::string title(const ReportLabel& report) { return fmt::format("{} ({})", report.path, report.device); }

std::string shown(const std::optional<std::string>& value) { return value.value_or("not set"); }

std::string presence(const RequiredDevice& required) {
  return fmt::format("Required device {} is {}.", required.device, required.present ? "present" : "missing");
}

std::string verdict(const DriftResult& result) {
  std::vector<std::string> tallies;
  for (const bool bit_for_bit : {true, false}) {
    std::int64_t total = 0;
    std::int64_t passed = 0;
    for (const CandidateDrift& candidate : result.candidates) {
      if (candidate.bit_for_bit != bit_for_bit) continue;
      ++total;
      if (candidate.passed) ++passed;
    }
    if (total == 0) continue;
    tallies.push_back(fmt::format("{} of {} {}", passed, counted(total, "candidate"),
                                  bit_for_bit ? "equal bit for bit" : "within the bands"));
  }
  std::string line = fmt::format("{}: {}.", result.passed ? "PASS" : "FAIL", fmt::join(tallies, ", "));
  for (const RequiredDevice& required : result.required_devices) {
    if (!required.present) line += ' ' + presence(required);
  }
  if (!result.not_compared.empty())
    line +=
        fmt::format(" Not compared, for lack of a counterpart: {}.", fmt::join(result.not_compared, ", "));
  return line;
}

}  // namespace lockstep::wording
