#include <random>

#include "core/escape.hpp"
#include "drift/bands.hpp"
#include "drift/checked.hpp"
#include "evidence/checksums.hpp"
#include "evidence/manifest.hpp"
#include "evidence/pack_page.hpp"
#include "evidence/signature.hpp"
#include "pages/evaluation.hpp"
#include "report/format.hpp"
#include "report/read.hpp"
#include "report/verdict.hpp"
#include "sweep/summary.hpp"

namespace lockstep {
namespace {

/// A folder that takes its name only when it is whole.
class Draft {
 public:
  explicit Draft(const fs::path& destination) {
    std::error_code error;
    destination_ = (fs::weakly_canonical(fs::absolute(destination), error) / "").parent_path();
    if (error) throw bad_input("Cannot use {}: {}.", destination.string(), error.message());
    if (fs::exists(destination_, error) &&
        !(fs::is_directory(destination_, error) && fs::is_empty(destination_, error)))
      throw bad_input("{} is there already, and a pack replaces nothing. Choose another --out.",
                      destination.string());
    path_ = destination_.string() + fmt::format(".{:08x}.incomplete", std::random_device()());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

  void commit() {
    std::error_code error;
    fs::rename(path_, destination_, error);
    if (error) throw run_failed("Cannot write {}: {}.", destination_.string(), error.message());
  }

 private:
  fs::path destination_;
  fs::path path_;
};

/// Adds a report or a sweep. A report's JSON keeps its bytes. The rest is written afresh from what was
/// verified, and nothing else is taken.
std::vector<AuditedReport> add_source(const fs::path& source, size_t number, bool without_text,
                                      const fs::path& pack, const Observer& observer) {
  std::vector<AuditedReport> reports = audit_reports(source);
  for (const AuditedReport& report : reports) require_sound(report.audit, report.path);
  const RunContext& context = reports.front().audit.report.context;
  std::string folder = fmt::format("reports/{}-{}-{}", number, context.device, context.numerics);
  std::erase(folder, ':');

  for (auto& [path, audit, sweep] : reports) {
    for (const std::string& caveat : caveats_of(audit.report))
      observer.note(printable(fmt::format("{}: {}", path, caveat)));
    if (without_text) {
      audit.table.ids.clear();
      audit.table.spellings.clear();
    }
    Files files = token_files(audit.table);
    files.emplace_back(kPageFileName, pages::evaluation_page(audit.report, audit.table));
    files.emplace_back(kReportFileName, read_file(report_file(path)));
    path = sweep.empty() ? folder : (folder / fs::path(path).filename()).string();
    if (!sweep.empty()) sweep = folder;
    write_files(pack / path, files);
  }
  if (!reports.front().sweep.empty()) write_files(pack / folder, sweep_files(summary_of(reports)));
  return reports;
}

DriftResult add_drift(const DriftOptions& given, const std::vector<AuditedReport>& reports,
                      const std::string& signer, const fs::path& pack) {
  write_file(pack / kBandsName, bands_yaml(Bands(given.tolerance, given.bands).by_kind()));
  const CheckedReports checked = check_reports(drift_in_pack(pack, reports, given.require_devices), pack);
  write_files((pack / kDriftName).parent_path(), summary_files(checked.result));
  write_file(pack / "index.html", pack_page(reports, signer, checked));
  return checked.result;
}

}  // namespace

PackResult make_pack(const PackOptions& options, const Observer& observer) {
  if (options.drift.summary_out) throw bad_input("A pack holds its own summaries. Leave summary_out unset.");
  const DriftOptions& given = options.drift;
  const bool checks_drift = !given.candidates.empty();
  if (!checks_drift && (!given.require_devices.empty() || given.bands || given.tolerance))
    throw bad_input(
        "One report has no drift to check. Add another, or drop the flags for bands and devices.");
  const Key key = Key::read_private(options.key);
  Draft draft(options.out);

  std::vector<fs::path> sources = given.candidates;
  sources.insert(sources.begin(), given.reference);
  PackResult result{.passed = true, .signer = key.fingerprint()};
  std::vector<AuditedReport> reports;
  for (size_t i = 0; i < sources.size(); ++i) {
    for (AuditedReport& report :
         add_source(sources[i], i + 1, options.without_text, draft.path(), observer)) {
      result.holds_text |= !report.audit.table.ids.empty();
      std::ranges::move(gates_of(report.audit.report), std::back_inserter(result.gates));
      reports.push_back(std::move(report));
    }
  }
  if (checks_drift) {
    result.drift = add_drift(given, reports, result.signer, draft.path());
    result.passed = result.drift->passed;
  } else {
    write_file(draft.path() / "index.html", pack_page(reports, result.signer));
  }
  if (options.require_gates && gates_failure(result.gates)) result.passed = false;

  write_file(draft.path() / kManifestName, manifest_json(reports, result, given.require_devices));
  write_file(draft.path() / kSignerName, key.public_pem());
  const std::string checksums = format_checksums(draft.path(), list_files(draft.path()).files);
  write_files(draft.path(), {{kChecksumsName, checksums}, {kSignatureName, key.sign(checksums)}});
  draft.commit();
  return result;
}

}  // namespace lockstep
