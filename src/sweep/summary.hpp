#pragma once

#include <vector>

#include "core/files.hpp"
#include "lockstep/sweep.hpp"
#include "report/report.hpp"

/// A sweep's summary follows from its subjects' reports alone, so whoever has those can check it.
namespace lockstep {

/// `folders` has each report's place. It is bad input unless all have a divergence from one baseline, on the
/// same windows and under one policy.
SweepResult summarise_sweep(const std::vector<Report>& reports, const std::vector<fs::path>& folders);

/// sweep.html, sweep.md, sweep.junit.xml and sweep.json, for a summary whose folders lie beside them.
Files sweep_files(const SweepResult& summary);

/// Writes each subject's report and the summaries. All are on the disk before any replaces an earlier file.
SweepResult write_sweep(const fs::path& folder, const std::vector<Evidence>& evidence);

}  // namespace lockstep
