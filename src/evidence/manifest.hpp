#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"
#include "evidence/audit.hpp"

/// What the writer and the reader of a pack agree on.
namespace lockstep {

/// The latest. Format 2 may hold sweeps, and a pack without one is still written as 1.
inline constexpr int kPackFormat = 2;

inline constexpr const char* kManifestName = "manifest.json";
inline constexpr const char* kChecksumsName = "checksums.sha256";
/// It signs the checksums, which cover every other file.
inline constexpr const char* kSignatureName = "checksums.sha256.sig";
inline constexpr const char* kSignerName = "signer.pem";
inline constexpr const char* kBandsName = "drift/bands.yaml";
inline constexpr const char* kDriftName = "drift/drift.json";

/// manifest.json. All of it follows from the pack's other files and `require_devices`.
std::string manifest_json(const std::vector<AuditedReport>& reports, const PackResult& result,
                          const std::vector<std::string>& require_devices);

/// The reports and sweeps that were packed, in order. A sweep counts once.
std::vector<fs::path> sources_of(const std::vector<AuditedReport>& reports);

/// The drift check of a pack's own reports, under its own bands. Their paths are relative to the pack.
DriftOptions drift_in_pack(const fs::path& pack, const std::vector<AuditedReport>& reports,
                           const std::vector<std::string>& require_devices);

}  // namespace lockstep
