#pragma once

#include <optional>
#include <span>

#include "pages/html.hpp"
#include "report/report.hpp"

namespace lockstep::pages {

/// The text of a window around its token of the largest value, with each token shaded by its own. `values`
/// has one for each place of the window. A token with no spelling is shown as its id. With `marked`, it is a
/// shorter text that leads up to the token in that place, which is underlined.
Html excerpt(const TokenTable& table, size_t window, std::span<const double> values,
             std::optional<std::int64_t> marked = std::nullopt);

}  // namespace lockstep::pages
