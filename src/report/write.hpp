#pragma once

#include <string>

#include "core/json.hpp"
#include "report/report.hpp"

namespace lockstep {

/// An entry of `lockstep.ranks`.
Json rank_json(const RankRecord& rank);

/// `lockstep.divergence`.
Json divergence_json(const Divergence& divergence);

/// The SHA-256 of the report's `lockstep.policy` as compact JSON with sorted keys. That object holds the
/// metric, the window rules, the bootstrap and the gates.
std::string policy_digest(const Report& report);

/// The JSON without its run id. The report may be one in the making.
Json report_document(const Report& report);

/// The bytes of evaluation.report.json. The policy digest and the run id are derived from the content.
/// A number that is not finite fails the run.
std::string report_json(const Report& report);

/// The files of a report's folder, with the JSON last.
Files report_files(const Report& report, const TokenTable& tokens, const std::string& page);
/// All that such a folder may hold, with the JSON first.
std::vector<fs::path> report_file_names();

}  // namespace lockstep
