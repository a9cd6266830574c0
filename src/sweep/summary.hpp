#pragma once

#include <vector>

#include "core/publication.hpp"
#include "lockstep/sweep.hpp"
#include "report/report.hpp"

/// A sweep's summary follows from its subjects' reports alone, so whoever has those can check it.
namespace lockstep {

/// `folders` has each report's place. It is bad input unless all have a divergence from one baseline, on the
/// same windows and under one policy.
SweepResult summarise_sweep(const std::vector<Report>& reports, const std::vector<fs::path>& folders);

/// sweep.html, sweep.md, sweep.junit.xml and sweep.json, for a summary whose folders lie beside them.
Files sweep_files(const SweepResult& summary);

/// Those four with the JSON first, and the files of each report that the folder's sweep.json lists.
std::vector<fs::path> sweep_file_names(const fs::path& folder);

/// Publishes each subject's report and the summaries. `folder` is the publication's, as the user gave it.
SweepResult publish_sweep(const fs::path& folder, const Publication& publication,
                          const std::vector<Evidence>& evidence);

}  // namespace lockstep
