#include "drift/wording.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "report/verdict.hpp"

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
  return fmt::format("Required device {} is {}.", required.device,
                     required.present ? "present"
                     : required.stub.empty()
                         ? "missing"
                         : fmt::format("missing: {} names it, but gives less to check than the other reports",
                                       required.stub));
}

std::string agreement(const DriftResult& result) {
  std::map<std::string, std::vector<bool>> outcomes;
  for (const CandidateDrift& candidate : result.candidates) {
    outcomes[!candidate.bit_for_bit           ? "within the bands"
             : candidate.not_compared.empty() ? "equal bit for bit"
                                              : "with equal digests"]
        .push_back(candidate.passed);
  }
  std::vector<std::string> tallies;
  tallies.reserve(outcomes.size());
  for (const auto& [claim, passed] : outcomes) {
    tallies.push_back(fmt::format("{} of {} {}", std::ranges::count(passed, true),
                                  counted(std::ssize(passed), "candidate"), claim));
  }
  const char* opening = !result.passed ? "FAIL" : result.gates_passed ? "PASS" : "The devices agree";
  std::string line = fmt::format("{}: {}.", opening, fmt::join(tallies, ", "));
  for (const CandidateDrift& candidate : result.candidates) {
    if (!candidate.unequal_to.empty())
      line +=
          fmt::format(" The exact reports {} and {} differ.", candidate.unequal_to, candidate.report.path);
    if (!candidate.not_compared.empty())
      line += fmt::format(" Not compared for {}: {}.", candidate.report.path, candidate.not_compared);
  }
  for (const RequiredDevice& required : result.required_devices) {
    if (!required.present) line += ' ' + presence(required);
  }
  if (!result.not_compared.empty())
    line +=
        fmt::format(" Not compared, for lack of a counterpart: {}.", fmt::join(result.not_compared, ", "));
  return line;
}

std::string verdict(const DriftResult& result) {
  std::vector<Gate> gates;
  for (const GatedReport& report : result.gated) std::ranges::copy(report.gates, std::back_inserter(gates));
  const std::optional<std::string> failure = gates_failure(gates);
  return failure ? fmt::format("{} {}", agreement(result), *failure) : agreement(result);
}

}  // namespace lockstep::wording
