#include "engine/stored_baseline.hpp"

#include <fmt/format.h>

#include "core/digest.hpp"
#include "evidence/audit.hpp"
#include "report/conditions.hpp"
#include "report/read.hpp"
#include "report/tokens.hpp"

namespace lockstep {
namespace {

/// What decides the baseline's losses. `with_settings` adds what decides the windows, to say why they differ.
Properties baseline_conditions(const Report& report, bool with_settings) {
  Properties conditions =
      conditions_of(report, {Bearing::baseline, Bearing::windows, Bearing::numerics, Bearing::native});
  if (with_settings) conditions.merge(conditions_of(report, {Bearing::draw, Bearing::corpus}));
  return conditions;
}

void require_match(const fs::path& file, const Report& stored, const Report& run) {
  if (stored.determinism.level != "strict") {
    throw bad_input(
        "The baseline of {} cannot be reused: its meta.determinism.level is \"{}\", not \"strict\". Drop "
        "--baseline-report to score the baseline again.",
        file.string(), stored.determinism.level);
  }
  const bool other_windows = stored.dataset.windows_digest != run.dataset.windows_digest;
  const std::string found =
      differences(baseline_conditions(stored, other_windows), baseline_conditions(run, other_windows));
  if (!found.empty()) {
    throw bad_input(
        "The baseline of {} cannot be reused, because that run differs from this one:{}\nMatch those, or "
        "drop --baseline-report to score the baseline again.",
        file.string(), Lines{found});
  }
}

}  // namespace

StoredBaseline read_stored_baseline(const fs::path& path, const Report& run) {
  const fs::path file = report_file(path);
  const Audit audit = audit_report(file);
  if (!is_sound(audit)) {
    throw bad_input(
        "The baseline of {} cannot be reused, because that report does not verify:{}\nRestore it, or drop "
        "--baseline-report to score the baseline again.",
        file.string(), failures_of(audit));
  }
  require_match(file, audit.report, run);
  const ModelRecord& baseline = audit.report.baseline;
  return {{{{kLoss, scored_values(audit.table, kBaselineLoss)}},
           {.adaptations = baseline.adaptations, .precision_lost = baseline.precision_lost}},
          baseline.reused_from.empty() ? audit.report.context.device : baseline.reused_from,
          {read_json(file)["run_id"].string(), sha256(read_file(file))}};
}

void require_own_losses(const Report& report, const fs::path& path) {
  const ModelRecord& stored = report.baseline;
  if (report.context.arithmetic == 0 || stored.weights_digest != report.subject.weights_digest ||
      stored.losses_digest == report.subject.losses_digest)
    return;
  throw bad_input(
      "The baseline of {} cannot be reused: the subject has the same weights, and its exact losses here are "
      "not the stored ones. That report is forged, or one of the two devices is faulty. `lockstep verify "
      "--replay` "
      "on a third tells which.",
      path.string());
}

}  // namespace lockstep
