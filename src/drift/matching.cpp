#include "drift/matching.hpp"

#include <algorithm>
#include <span>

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
  CheckedReports checked;
  std::vector<Reading>& references = checked.references;
  for (Reading& reading : read_all(options.reference, root)) {
    if (references.empty() || !has_subject_of(references, reading)) references.push_back(std::move(reading));
  }
  checked.given_references = references.size();
  for (const fs::path& path : options.candidates) {
    const bool to_sweep = is_sweep(root / path);
    std::vector<Reading> readings = read_all(path, root);
    // A single report picks its subject out of a sweep. Two sweeps must have the same.
    for (const Reading& reference : std::span(references).first(checked.given_references)) {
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
        references.push_back(std::move(reading));  // A later sweep may have this subject too.
      }
    }
  }
  for (size_t i = 0; i < references.size(); ++i) {
    if (std::ranges::count(checked.candidates, i, &Candidate::reference) == 0)
      checked.result.not_compared.push_back(references[i].label.path);
  }
  checked.result.reference = {options.reference.string(), references.front().label.device};
  return checked;
}

}  // namespace lockstep
