#include "drift/matching.hpp"

#include <algorithm>

#include "core/escape.hpp"
#include "report/sweep_folder.hpp"

namespace lockstep {
namespace {

std::vector<Reading> read_all(const fs::path& path, const fs::path& root) {
  std::vector<Reading> readings;
  for (const fs::path& report : reports_in(path, root)) readings.push_back(read_for_drift(report, root));
  return readings;
}

std::string subject_digest(const Reading& reading) {
  if (reading.report) return reading.report->subject.weights_digest;
  throw bad_input("{} was not written by Lockstep, so it has no digest to find it in a sweep by.",
                  printable(reading.label.path));
}

Error unmatched(const Reading& reading, const fs::path& other) {
  return bad_input(
      "{} cannot be compared, because {} has no subject with its weights ({:.16}). Evaluate the same "
      "subjects on "
      "both sides, or name the folders of single reports.",
      printable(reading.label.path), printable(other.string()), subject_digest(reading));
}

bool has_subject_of(const std::vector<Reading>& readings, const Reading& reading) {
  return std::ranges::count(readings, subject_digest(reading), subject_digest) > 0;
}

}  // namespace

CheckedReports match_reports(const DriftOptions& options, const fs::path& root) {
  const bool of_sweep = is_sweep(root / options.reference);
  CheckedReports checked{.references = read_all(options.reference, root)};
  const std::vector<Reading>& references = checked.references;
  for (const fs::path& path : options.candidates) {
    const bool to_sweep = is_sweep(root / path);
    std::vector<Reading> readings = read_all(path, root);
    // A single report picks its subject out of a sweep. Two sweeps must have the same.
    for (const Reading& reference : references) {
      if (to_sweep && !has_subject_of(readings, reference)) throw unmatched(reference, path);
    }
    for (Reading& reading : readings) {
      const auto found = of_sweep || to_sweep
                             ? std::ranges::find(references, subject_digest(reading), subject_digest)
                             : references.begin();
      if (found != references.end()) {
        checked.candidates.push_back({std::move(reading), static_cast<size_t>(found - references.begin())});
      } else if (of_sweep) {
        throw unmatched(reading, options.reference);
      } else {
        checked.result.not_compared.push_back(reading.label.path);
      }
    }
  }
  for (const Reading& reference : references) {
    const auto is_twin = [&](const Candidate& candidate) {
      return subject_digest(candidate.reading) == subject_digest(reference);
    };
    if (of_sweep && std::ranges::none_of(checked.candidates, is_twin))
      checked.result.not_compared.push_back(reference.label.path);
  }
  checked.result.reference = {options.reference.string(), references.front().label.device};
  return checked;
}

}  // namespace lockstep
