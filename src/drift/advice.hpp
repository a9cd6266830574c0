#pragma once

#include <string>
#include <vector>

#include "drift/reading.hpp"

/// What a drift check tells its reader beside the verdict.
namespace lockstep {

/// What require_comparable() could not establish, what cannot be checked, and each report's caveats.
std::vector<std::string> notices(const Reading& reference, const Reading& candidate);

/// As CandidateDrift::not_compared.
std::string what_is_not_compared(const Reading& reference, const Reading& candidate);

/// The `lockstep bisect` command, quoted for a POSIX shell, that runs the window in which two reports differ
/// most as each of them ran it. Empty where they lack the tokens or do not differ.
std::string bisect_command(const Reading& reference, const Reading& candidate);

}  // namespace lockstep
