#pragma once

#include "core/files.hpp"
#include "evidence/findings.hpp"
#include "report/report.hpp"

/// Checking a report against itself, and against its corpus.
namespace lockstep {

struct Audit {
  std::vector<Finding> checks;
  /// To be relied on only if all checks passed.
  Report report;
  TokenTable table;
};

/// Validates a report's schema, and recomputes all that follows from its tokens. A check that later ones
/// need ends the audit if it fails. A file that is missing or unreadable is bad input.
Audit audit_report(const fs::path& path);

/// The same for a report that must pass. One that does not is an Error with Status::check_failed.
Audit require_sound(const fs::path& source);

/// Draws the windows again from the corpus's tokens. If they are the report's and its table has no ids, it
/// gets them.
Finding check_corpus(std::vector<std::int32_t> tokens, Audit& audit);

}  // namespace lockstep
