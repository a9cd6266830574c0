#pragma once

#include <span>

#include "data/plan.hpp"
#include "report/report.hpp"

/// Between the windows of a plan and the rows of a token table.
namespace lockstep {

/// The plan's windows, with `columns` of their scored tokens laid out beside them.
TokenTable table_of_plan(const WindowPlan& plan, const Columns& columns = {});

/// The given rows of a table that has ids, as a plan of their own.
WindowPlan plan_of_rows(const TokenTable& table, std::span<const std::int64_t> rows);
/// All its rows.
WindowPlan plan_of_table(const TokenTable& table);

}  // namespace lockstep
