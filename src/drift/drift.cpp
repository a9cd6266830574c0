#include "lockstep/drift.hpp"

#include <algorithm>

#include "core/escape.hpp"
#include "drift/advice.hpp"
#include "drift/bits.hpp"
#include "drift/checked.hpp"
#include "drift/checks.hpp"
#include "drift/comparable.hpp"
#include "drift/matching.hpp"
#include "report/verdict.hpp"

namespace lockstep {
namespace {

void require_device_name(std::string_view name) {
  constexpr std::string_view indexed = "cuda:";
  const bool one_gpu = name.starts_with(indexed) && name != indexed &&
                       name.find_first_not_of("0123456789", indexed.size()) == std::string_view::npos;
  if (name != "cpu" && name != "cuda" && name != "mps" && !one_gpu)
    throw bad_input("--require-devices takes cpu, cuda, cuda:N and mps, not \"{}\".", printable(name));
}

/// Each of a sweep's subjects needs it. A run that a CPU and a GPU shared is evidence for neither.
bool has_device(const CheckedReports& checked, std::string_view wanted) {
  const auto matches = [&](const Reading& reading) {
    if (reading.report && !is_of_one_device_kind(*reading.report)) return false;
    return reading.label.device == wanted || device_kind(reading.label.device) == wanted;
  };
  std::vector<bool> found(checked.references.size());
  std::transform(checked.references.begin(), checked.references.end(), found.begin(), matches);
  for (const Candidate& candidate : checked.candidates) {
    if (matches(candidate.reading)) found[candidate.reference] = true;
  }
  return std::ranges::count(found, false) == 0;
}

CandidateDrift check_candidate(const Reading& reference, const Reading& candidate, const Bands& bands) {
  require_comparable(reference, candidate);
  CandidateDrift drift{.report = candidate.label,
                       .bit_for_bit = promise_equal_bits(reference, candidate),
                       .checks = run_checks(reference, candidate, bands.of(candidate.label)),
                       .context = context_differences(reference, candidate),
                       .notices = notices(reference, candidate)};
  drift.passed = std::ranges::all_of(drift.checks, &DriftCheck::passed);
  if (!drift.passed) drift.bisect = bisect_command(reference, candidate);
  return drift;
}

}  // namespace

CheckedReports check_reports(const DriftOptions& options, const fs::path& root) {
  if (options.candidates.empty())
    throw bad_input("There is nothing to check. Give at least one candidate report.");
  for (const std::string& device : options.require_devices) require_device_name(device);
  const Bands bands(options.tolerance, options.bands);
  CheckedReports checked = match_reports(options, root);

  DriftResult& result = checked.result;
  for (const auto& [reading, index] : checked.candidates) {
    const Reading& reference = checked.references[index];
    result.candidates.push_back(check_candidate(reference, reading, bands));
    if (reference.label.path != result.reference.path)
      result.candidates.back().reference = reference.label.path;
  }
  for (const std::string& device : options.require_devices)
    result.required_devices.push_back({device, has_device(checked, device)});
  result.passed = std::ranges::all_of(result.candidates, &CandidateDrift::passed) &&
                  std::ranges::all_of(result.required_devices, &RequiredDevice::present);
  return checked;
}

Files summary_files(const DriftResult& result) {
  return {{"drift.json", drift_json(result)},
          {"drift.md", drift_markdown(result)},
          {"drift.junit.xml", drift_junit(result)}};
}

DriftResult check_drift(const DriftOptions& options) {
  const CheckedReports checked = check_reports(options);
  if (options.summary_out) {
    Files files = summary_files(checked.result);
    files.emplace_back("drift.html", drift_page(checked));
    write_files(*options.summary_out, files);
  }
  return checked.result;
}

}  // namespace lockstep
