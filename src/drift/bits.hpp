#pragma once

#include <vector>

#include "drift/reading.hpp"

namespace lockstep {

/// The version of the exact arithmetic that a report was made with, or 0 if it was not.
int arithmetic_of(const Reading& reading);

/// Whether both reports are exact and of one version, so that their losses must be equal bit for bit.
bool promise_equal_bits(const Reading& reference, const Reading& candidate);

/// For two such reports, a check of each digest of columns that both have. A failure tells where they part.
std::vector<DriftCheck> check_bits(const Reading& reference, const Reading& candidate);

}  // namespace lockstep
