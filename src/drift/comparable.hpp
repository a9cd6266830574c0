#pragma once

#include <string>
#include <vector>

#include "drift/reading.hpp"

/// Which fields of a report say what work was done, and which only say how.
namespace lockstep {

/// Throws bad input for a report of ours whose level is not strict, or which used TF32.
void require_deterministic(const Reading& reading);

/// Where two reports of ours differ in their weights, windows, seeds and policy.
std::vector<Difference> work_differences(const Reading& reference, const Reading& candidate);

/// Throws bad input, naming each field, unless the two describe the same work and ours ran deterministically.
/// A report that Lockstep did not write is held to the fields that both have.
void require_comparable(const Reading& reference, const Reading& candidate);

/// How the two runs differ in device, numerics, settings, names and libraries.
std::vector<Difference> context_differences(const Reading& reference, const Reading& candidate);

}  // namespace lockstep
