#include "lockstep/drift.hpp"

#include <algorithm>
#include <span>

#include "core/escape.hpp"
#include "core/publication.hpp"
#include "core/text.hpp"
#include "drift/advice.hpp"
#include "drift/bits.hpp"
#include "drift/checked.hpp"
#include "drift/checks.hpp"
#include "drift/comparable.hpp"
#include "drift/matching.hpp"
#include "report/verdict.hpp"

namespace lockstep {
namespace {

constexpr const char* kDriftJsonName = "drift.json";
constexpr const char* kDriftJunitName = "drift.junit.xml";
constexpr const char* kDriftMarkdownName = "drift.md";
constexpr const char* kDriftPageName = "drift.html";

void require_device_name(std::string_view name) {
  constexpr std::string_view indexed = "cuda:";
  const bool one_gpu = name.starts_with(indexed) && name != indexed &&
                       name.find_first_not_of("0123456789", indexed.size()) == std::string_view::npos;
  if (name != "cpu" && name != "cuda" && name != "mps" && !one_gpu)
    throw bad_input("--require-devices takes cpu, cuda, cuda:N and mps, not \"{}\".", printable(name));
}

/// The reports of one subject, with the reference first.
using Group = std::vector<const Reading*>;

/// Each of a sweep's subjects needs it. A run that a CPU and a GPU shared is evidence for neither, and a
/// report that gives less to check than another cannot stand in for its device.
RequiredDevice find_device(std::span<const Group> groups, const std::string& wanted) {
  RequiredDevice required{wanted, true};
  for (const Group& group : groups) {
    Depth fullest = Depth::ratio;
    const Reading* best = nullptr;
    for (const Reading* reading : group) {
      fullest = std::max(fullest, depth_of(*reading));
      if (reading->report && !is_of_one_device_kind(*reading->report)) continue;
      if (reading->label.device != wanted && device_kind(reading->label.device) != wanted) continue;
      if (best == nullptr || depth_of(*reading) > depth_of(*best)) best = reading;
    }
    if (best != nullptr && depth_of(*best) == fullest) continue;
    required.present = false;
    if (best != nullptr) required.stub = best->label.path;
  }
  return required;
}

/// A thin reference cannot show that two full candidates agree. So one is also held to the bands against the
/// fullest candidate before it.
void hold_to_fuller(const Group& earlier, const Reading& candidate, const Band& band, CandidateDrift& drift) {
  const Reading& fullest =
      **std::ranges::max_element(earlier, {}, [](const Reading* other) { return depth_of(*other); });
  if (std::min(depth_of(fullest), depth_of(candidate)) <= depth_of(*earlier.front())) return;
  require_comparable(fullest, candidate);
  for (DriftCheck& check : run_checks(fullest, candidate, band)) {
    if (!check.measurement) continue;
    check.detail = trim(fmt::format("against {}, {}", fullest.label.path, check.detail), ", ");
    drift.checks.push_back(std::move(check));
  }
}

/// Nor can a reference that is native, or has no KL, show that two exact candidates have the same bits. So
/// one is also held to the first exact candidate before it, and to the first that has a KL.
void hold_to_exact(const Group& earlier, const Reading& candidate, CandidateDrift& drift) {
  for (const bool for_kl : {false, true}) {
    const auto peer = std::ranges::find_if(earlier, [&](const Reading* other) {
      return promise_equal_bits(*other, candidate) && (!for_kl || divergence_of(*other) != nullptr);
    });
    if (peer == earlier.end() || peer == earlier.begin()) continue;
    for (DriftCheck& check : check_bits(**peer, candidate)) {
      if (check.name.starts_with(kDivergenceGroup) != for_kl) continue;
      check.detail = fmt::format("against {}, {}", (*peer)->label.path, check.detail);
      if (!check.passed && drift.unequal_to.empty()) {
        drift.unequal_to = (*peer)->label.path;
        drift.bisect = bisect_command(**peer, candidate);
      }
      drift.checks.push_back(std::move(check));
    }
  }
}

CandidateDrift check_candidate(const Group& earlier, const Reading& candidate, const Bands& bands) {
  const Reading& reference = *earlier.front();
  require_comparable(reference, candidate);
  CandidateDrift drift{.report = candidate.label,
                       .bit_for_bit = promise_equal_bits(reference, candidate),
                       .checks = run_checks(reference, candidate, bands.of(candidate.label)),
                       .context = context_differences(reference, candidate),
                       .notices = notices(reference, candidate),
                       .not_compared = what_is_not_compared(reference, candidate)};
  hold_to_fuller(earlier, candidate, bands.of(candidate.label), drift);
  hold_to_exact(earlier, candidate, drift);
  drift.passed = std::ranges::all_of(drift.checks, &DriftCheck::passed);
  if (!drift.passed && drift.unequal_to.empty()) drift.bisect = bisect_command(reference, candidate);
  return drift;
}

void add_gates(const Reading& reading, DriftResult& result) {
  if (!reading.report || gates_of(*reading.report).empty()) return;
  result.gated.push_back(
      {reading.label.path, gates_of(*reading.report), interval_caveat(*reading.report).value_or("")});
  result.gates_passed &= gate_passed(*reading.report);
}

}  // namespace

CheckedReports check_reports(const DriftOptions& options, const fs::path& root) {
  if (options.candidates.empty())
    throw bad_input("There is nothing to check. Give at least one candidate report.");
  for (const std::string& device : options.require_devices) require_device_name(device);
  const Bands bands(options.tolerance, options.bands);
  CheckedReports checked = match_reports(options, root);

  DriftResult& result = checked.result;
  std::vector<Group> groups;
  for (const Reading& reference : checked.references) {
    groups.push_back({&reference});
    add_gates(reference, result);
  }
  for (const auto& [reading, index] : checked.candidates) {
    result.candidates.push_back(check_candidate(groups[index], reading, bands));
    if (const std::string& path = checked.references[index].label.path; path != result.reference.path)
      result.candidates.back().reference = path;
    groups[index].push_back(&reading);
    add_gates(reading, result);
  }
  for (const std::string& device : options.require_devices)
    result.required_devices.push_back(find_device(std::span(groups).first(checked.given_references), device));
  result.passed = std::ranges::all_of(result.candidates, &CandidateDrift::passed) &&
                  std::ranges::all_of(result.required_devices, &RequiredDevice::present);
  return checked;
}

Files summary_files(const DriftResult& result) {
  return {{kDriftMarkdownName, drift_markdown(result)},
          {kDriftJunitName, drift_junit(result)},
          {kDriftJsonName, drift_json(result)}};
}

DriftResult check_drift(const DriftOptions& options) {
  if (!options.summary_out) return check_reports(options).result;
  const Publication publication(*options.summary_out,
                                {kDriftJsonName, kDriftJunitName, kDriftMarkdownName, kDriftPageName});
  const CheckedReports checked = check_reports(options);
  Files files = summary_files(checked.result);
  files.emplace(files.begin(), kDriftPageName, drift_page(checked));
  publication.publish(files);
  return checked.result;
}

}  // namespace lockstep
