#include "evidence/manifest.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "report/verdict.hpp"

namespace lockstep {

std::string manifest_json(const std::vector<AuditedReport>& reports, const PackResult& result,
                          const std::vector<std::string>& require_devices) {
  Json entries = Json::array();
  for (const AuditedReport& packed : reports) {
    const Report& report = packed.audit.report;
    entries.push_back({{"path", packed.path},
                       {"device", report.context.device},
                       {"numerics", report.context.numerics},
                       {"dtype", report.context.dtype},
                       {"assurance", report.context.assurance},
                       {"execution_mode", report.context.execution_mode},
                       {"calibration_only", report.context.assurance != "strict"},
                       {"gates_passed", gate_passed(report)},
                       {"baseline_losses", report.baseline.losses_digest},
                       {"subject_losses", report.subject.losses_digest}});
    if (report.divergence) entries.back()["divergence"] = report.divergence->digest;
    if (!packed.sweep.empty()) entries.back()["sweep"] = packed.sweep;
  }
  const bool has_sweep =
      std::ranges::any_of(entries, [](const Json& entry) { return entry.contains("sweep"); });
  return format_json({{"format", has_sweep ? kPackFormat : 1},
                      {"version", LOCKSTEP_VERSION},
                      {"drift", !result.drift          ? "not checked"
                                : result.drift->passed ? "passed"
                                                       : "failed"},
                      {"require_devices", require_devices},
                      {"holds_text", result.holds_text},
                      {"signer", result.signer},
                      {"reports", entries}});
}

std::vector<fs::path> sources_of(const std::vector<AuditedReport>& reports) {
  std::vector<fs::path> sources;
  for (const AuditedReport& report : reports) {
    if (report.sweep.empty() || sources.empty() || sources.back() != report.sweep)
      sources.emplace_back(report.sweep.empty() ? report.path : report.sweep);
  }
  return sources;
}

DriftOptions drift_in_pack(const fs::path& pack, const std::vector<AuditedReport>& reports,
                           const std::vector<std::string>& require_devices) {
  const std::vector<fs::path> sources = sources_of(reports);
  return {.reference = sources.front(),
          .candidates = {sources.begin() + 1, sources.end()},
          .bands = pack / kBandsName,
          .require_devices = require_devices};
}

}  // namespace lockstep
