#pragma once

#include "pages/html.hpp"
#include "report/report.hpp"

namespace lockstep::pages {

/// A report's KL: its figures, its distribution, its course along the window, and the tokens that moved most.
/// Nothing for a report without one.
Html divergence_sections(const Report& report, const TokenTable& table);

}  // namespace lockstep::pages
