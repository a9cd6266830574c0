#pragma once

#include <optional>
#include <string>

#include "lockstep/drift.hpp"

/// The words and number formats that all summaries for people share. Nothing here is escaped yet.
namespace lockstep::wording {

struct Cells {
  std::string reference, candidate, drift, band;
};

/// Empty for a check that has no band.
Cells cells(const DriftCheck& check);

std::string title(const ReportLabel& report);
std::string shown(const std::optional<std::string>& value);
std::string presence(const RequiredDevice& required);

/// "PASS: 2 of 2 candidates within the bands." It never says PASS beside a subject that failed a gate.
std::string agreement(const DriftResult& result);
/// That, and which gates failed.
std::string verdict(const DriftResult& result);

}  // namespace lockstep::wording
