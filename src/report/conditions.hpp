#pragma once

#include <string>
#include <string_view>

#include "report/report.hpp"

/// What must be equal before losses from one process may stand in for another's: a stored baseline's, a
/// journal's or a rank's. Each condition has the name of its place in the report.
namespace lockstep {

/// All but the weights and the windows. Exact losses follow from the version of the arithmetic. Native ones
/// may depend on the device, the batch, the threads and any library.
Properties scoring_conditions(const Report& report);

/// Those, both models' weights, the windows and the determinism level.
Properties work_conditions(const Report& report);

/// Whether two processes have the same kind of device and the same platform, but for the system's kernel.
bool are_alike(const RankRecord& a, const RankRecord& b);

/// For each condition that differs, a line break and "  name: a there, b here".
std::string differences(const Properties& there, const Properties& here);

/// As compact JSON with sorted keys.
std::string format_conditions(const Properties& conditions);
Properties parse_conditions(std::string_view json, const std::string& source);

}  // namespace lockstep
