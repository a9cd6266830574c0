#pragma once

#include <string>
#include <string_view>

#include "core/json.hpp"

/// Python's json writes NaN, Infinity and -Infinity, which are not JSON. As strings they do no harm under a
/// key that is not read, and are refused by name where a number is needed.
namespace lockstep {

std::string quote_non_finite(std::string_view json);

/// A file that Python wrote, such as a config.json.
Field read_python_json(const fs::path& path);

}  // namespace lockstep
