#include <random>

#include "core/escape.hpp"
#include "drift/bands.hpp"
#include "drift/checked.hpp"
#include "evidence/checksums.hpp"
#include "evidence/manifest.hpp"
#include "evidence/signature.hpp"
#include "pages/evaluation.hpp"
#include "report/format.hpp"
#include "report/read.hpp"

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

/// The JSON keeps its bytes. The rest is written afresh from what was verified, and nothing else is taken.
PackedReport add_report(const fs::path& source, size_t number, bool without_text, const fs::path& pack) {
  Audit audit = require_sound(source);
  if (without_text) {
    audit.table.ids.clear();
    audit.table.spellings.clear();
  }
  std::string path =
      fmt::format("reports/{}-{}-{}", number, audit.report.context.device, audit.report.context.numerics);
  std::erase(path, ':');

  Files files = token_files(audit.table);
  files.emplace_back(kPageFileName, pages::evaluation_page(audit.report, audit.table));
  files.emplace_back(kReportFileName, read_file(report_file(source)));
  write_files(pack / path, files);
  return {path, std::move(audit)};
}

DriftResult add_drift(const DriftOptions& given, const std::vector<PackedReport>& reports,
                      const fs::path& pack) {
  write_file(pack / kBandsName, bands_yaml(Bands(given.tolerance, given.bands).by_kind()));
  const CheckedReports checked = check_reports(drift_in_pack(pack, reports, given.require_devices), pack);
  write_files((pack / kDriftName).parent_path(), summary_files(checked.result));
  write_file(pack / "index.html", drift_page(checked));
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
  std::vector<PackedReport> reports;
  for (const fs::path& source : sources) {
    const Audit& audit =
        reports.emplace_back(add_report(source, reports.size() + 1, options.without_text, draft.path()))
            .audit;
    result.holds_text |= !audit.table.ids.empty();
    for (const std::string& caveat : caveats_of(audit.report))
      observer.note(printable(source.string() + ": " + caveat));
  }
  if (checks_drift) {
    result.drift = add_drift(given, reports, draft.path());
    result.passed = result.drift->passed;
  } else {
    write_file(draft.path() / "index.html", read_file(draft.path() / reports.front().path / kPageFileName));
  }

  write_file(draft.path() / kManifestName, manifest_json(reports, result, given.require_devices));
  write_file(draft.path() / kSignerName, key.public_pem());
  const std::string checksums = format_checksums(draft.path(), list_files(draft.path()).files);
  write_files(draft.path(), {{kChecksumsName, checksums}, {kSignatureName, key.sign(checksums)}});
  draft.commit();
  return result;
}

}  // namespace lockstep
