#pragma once

#include <string>
#include <vector>

#include "data/plan.hpp"
#include "report/report.hpp"

/// Whether a token table is the one that a report was made from.
namespace lockstep {

/// A value for each window, the preview set's first.
std::vector<std::int64_t> both_sets(const DatasetRecord& dataset,
                                    std::vector<std::int64_t> WindowSet::*member);

/// Where its shape, its columns or its values are impossible for that report.
std::vector<std::string> table_faults(const Report& report, const TokenTable& table);

/// The windows of a table that has ids and no such fault.
WindowPlan plan_of_report(const Report& report, const TokenTable& table);

/// One of those faults, or else a digest that it does not have. Nothing if it is the report's.
std::optional<std::string> table_mismatch(const Report& report, const TokenTable& table);

}  // namespace lockstep
