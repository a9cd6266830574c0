#pragma once

#include "drift/checked.hpp"

namespace lockstep {

/// Reads the reports that the options name, and gives each candidate its reference. Where a sweep's folder is
/// among them, that is the report of the subject with the same weights. The result has no verdict yet.
CheckedReports match_reports(const DriftOptions& options, const fs::path& root);

}  // namespace lockstep
