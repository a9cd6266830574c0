#pragma once

#include <string>
#include <vector>

#include "drift/reading.hpp"
#include "pages/html.hpp"

namespace lockstep {

struct Candidate {
  Reading reading;
  std::size_t reference = 0;  ///< Among the references.
};

/// A drift check with the reports that it read.
struct CheckedReports {
  DriftResult result;
  /// One for each subject: those of the options' reference, and then any that only a candidate sweep has.
  std::vector<Reading> references;
  std::size_t given_references = 0;
  std::vector<Candidate> candidates;
};

/// check_drift() without its summaries. Relative paths of reports are looked up under `root`.
CheckedReports check_reports(const DriftOptions& options, const fs::path& root = {});

/// drift.html. It quotes the corpus where the reports hold it. `preface` follows the verdict.
std::string drift_page(const CheckedReports& checked, const pages::Html& preface = {});

/// drift.md, drift.junit.xml and drift.json.
Files summary_files(const DriftResult& result);

}  // namespace lockstep
