#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace lockstep {

/// Whether this opens with brackets and then a quote. Python's print() writes single quotes.
bool opens_as_json(std::string_view text);

/// Whether a text opens as JSON does, or at least half of its first lines do. It need not be valid: a damaged
/// file must be reported, where it would otherwise be scored with its braces.
bool looks_like_json(std::string_view text);

/// Visits the string `field` of each record in order, where "a.b" may stand for b inside a. Blank lines are
/// skipped. Any other line without such a string is bad input, with its place in `source`.
void read_json_lines(std::string_view text, std::int64_t first_line, const std::string& source,
                     const std::string& field, const std::function<void(std::string_view)>& visit);

}  // namespace lockstep
