#pragma once

#include "drift/checked.hpp"
#include "evidence/audit.hpp"

namespace lockstep {

/// A pack's index.html: the page of its one report or sweep, with the signer and a link to each report.
std::string pack_page(const std::vector<AuditedReport>& reports, const std::string& signer);
/// The same, around the page of its drift.
std::string pack_page(const std::vector<AuditedReport>& reports, const std::string& signer,
                      const CheckedReports& drift);

}  // namespace lockstep
