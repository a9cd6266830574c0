#pragma once

#include "evidence/manifest.hpp"

namespace lockstep {

/// Whether a folder has any of the files that only a pack has.
bool looks_like_pack(const fs::path& path);

struct OpenedPack {
  VerifiedPack verified;
  std::vector<AuditedReport> reports;  ///< None unless the pack's files are as they were signed.
};

/// Checks a pack's signature and files, audits its reports, and checks their drift again.
OpenedPack open_pack(const VerifyOptions& options);

}  // namespace lockstep
