#include "engine/stored_baseline.hpp"

#include <fmt/format.h>

#include "evidence/plan_table.hpp"
#include "report/conditions.hpp"
#include "report/format.hpp"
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
        file.string(), found);
  }
}

/// The stored windows digest is the plan's by now, so a table that has the plan's tokens has that digest.
Column read_losses(const fs::path& file, const Report& stored, const WindowPlan& plan) {
  const auto damaged = [&](std::string_view digest) {
    return bad_input(
        "{} does not match lockstep.digests.{} of the report beside it: it is damaged, or from another run. "
        "Restore it, or drop --baseline-report.",
        file.string(), digest);
  };
  const TokenTable table = read_tokens(file);
  const TokenTable expected = table_of_plan(plan);
  if (table.seq_len != expected.seq_len || table.ids != expected.ids || table.scored != expected.scored) {
    throw damaged("windows");
  }

  Column losses = scored_values(table, kBaselineLoss);
  if (column_digests(table).at("baseline") != stored.baseline.losses_digest || !is_finite(losses))
    throw damaged("baseline_losses");
  return losses;
}

}  // namespace

StoredBaseline read_stored_baseline(const fs::path& path, const Report& run, const WindowPlan& plan) {
  const fs::path file = report_file(path);
  const Report stored = read_report(file);
  require_match(file, stored, run);
  const ModelRecord& baseline = stored.baseline;
  return {
      {{{kLoss, read_losses(file.parent_path() / kTokensFileName, stored, plan)}}, {baseline.adaptations}},
      baseline.reused_from.empty() ? stored.context.device : baseline.reused_from};
}

}  // namespace lockstep
