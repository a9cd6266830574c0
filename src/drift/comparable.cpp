#include "drift/comparable.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "drift/bits.hpp"
#include "drift/wording.hpp"

namespace lockstep {
namespace {

using Places = std::initializer_list<std::string_view>;

/// What work was done. The digests come last because the fields before them explain a difference better.
const Places kWork = {"primary_metric.kind",
                      "meta.seed",
                      "meta.seeds",
                      "dataset.seq_len",
                      "dataset.stride",
                      "dataset.windows.preview",
                      "dataset.windows.final",
                      "dataset.windows.seed",
                      "lockstep.policy",
                      "lockstep.digests.baseline_weights",
                      "lockstep.digests.subject_weights",
                      "lockstep.digests.windows",
                      "lockstep.digests.policy"};

/// The same weights and tokens may go by other names, so between our reports these are context. Where there
/// are no digests, they are all that tells the work.
const Places kNames = {"meta.model_id", "baseline_ref.model_id", "meta.tokenizer_hash", "dataset.provider",
                       "dataset.split"};

/// What stands in for the digests of the windows and the policy in a report that has none.
const Places kWorkWithoutDigests = {"provenance.provider_digest",
                                    "dataset.hash.preview",
                                    "dataset.hash.final",
                                    "dataset.windows.stats.bootstrap.alpha",
                                    "dataset.windows.stats.bootstrap.replicates",
                                    "evaluation_windows.preview.window_ids",
                                    "evaluation_windows.preview.token_counts",
                                    "evaluation_windows.final.window_ids",
                                    "evaluation_windows.final.token_counts"};

const Places kContext = {"meta.device",
                         "lockstep.numerics",
                         "lockstep.arithmetic",
                         "lockstep.dtype",
                         "lockstep.batch_size",
                         "meta.determinism.threads",
                         "meta.profile",
                         "lockstep.assurance",
                         "lockstep.execution_mode",
                         "lockstep.version",
                         "lockstep.platform",
                         "meta.determinism.env",
                         "meta.determinism.torch",
                         "lockstep.models.baseline.revision",
                         "lockstep.models.baseline.adaptations",
                         "lockstep.models.subject.revision",
                         "lockstep.models.subject.adaptations"};

/// Adds what differs at one place, going down into objects. `whole` counts a value that only one side has.
void collect(const std::string& place, const std::optional<Field>& left, const std::optional<Field>& right,
             bool whole, std::vector<Difference>& found) {
  if (left && right && left->is_object() && right->is_object()) {
    std::set<std::string> keys;
    for (const auto& member : left->members()) keys.insert(member.first);
    for (const auto& member : right->members()) keys.insert(member.first);
    for (const std::string& key : keys)
      collect(fmt::format("{}.{}", place, key), left->find(key), right->find(key), whole, found);
  } else if (left && right ? left->raw() != right->raw() : whole && (left || right)) {
    found.push_back({place, text_of(left), text_of(right)});
  }
}

bool both_ours(const Reading& reference, const Reading& candidate) {
  return reference.report && candidate.report;
}

std::vector<Difference> differences(const Reading& reference, const Reading& candidate,
                                    std::initializer_list<Places> groups) {
  std::vector<Difference> found;
  for (const Places& places : groups) {
    for (const std::string_view place : places) {
      collect(std::string(place), find_at(reference.document, place), find_at(candidate.document, place),
              both_ours(reference, candidate), found);
    }
  }
  return found;
}

/// A SHA-256 is shown whole, and a long list is cut.
std::string brief(const std::optional<std::string>& value) {
  return printable(shortened(wording::shown(value), 64));
}

}  // namespace

void require_deterministic(const Reading& reading) {
  if (!reading.report) return;
  if (reading.report->context.tf32) {
    throw bad_input(
        "{} cannot be compared: TF32 was switched on for it (lockstep.tf32), so it serves only as a pilot "
        "for "
        "`lockstep calibrate`. Evaluate again without --allow-tf32.",
        printable(reading.label.path));
  }
  if (reading.report->determinism.level == "strict") return;
  throw bad_input(
      "{} cannot be compared: its meta.determinism.level is \"{}\", not \"strict\". Its lockstep.proofs tell "
      "what did not hold. Mend that and evaluate again.",
      printable(reading.label.path), printable(reading.report->determinism.level));
}

std::vector<Difference> work_differences(const Reading& reference, const Reading& candidate) {
  return differences(reference, candidate, {kWork});
}

void require_comparable(const Reading& reference, const Reading& candidate) {
  require_deterministic(reference);
  require_deterministic(candidate);

  std::vector<Difference> found =
      both_ours(reference, candidate)
          ? differences(reference, candidate, {kWork})
          : differences(reference, candidate, {kWork, kNames, kWorkWithoutDigests});
  for (size_t i = 0; found.empty() && i < reference.series.size(); ++i) {
    const auto expected = std::ssize(reference.series[i].logloss);
    const auto actual = std::ssize(candidate.series[i].logloss);
    if (expected != actual && expected > 0 && actual > 0) {
      found.push_back({fmt::format("evaluation_windows.{}.logloss", reference.series[i].set),
                       counted(expected, "window"), counted(actual, "window")});
    }
  }
  if (found.empty()) return;

  std::string lines;
  for (const Difference& difference : found) {
    lines += fmt::format("  {}: {} against {}\n", printable(difference.field), brief(difference.reference),
                         brief(difference.candidate));
  }
  throw bad_input(
      "{} and {} cannot be compared, because they describe different work:\n{}"
      "Evaluate both with the same models, data, seed, profile and gates.",
      printable(reference.label.path), printable(candidate.label.path), lines);
}

std::vector<Difference> context_differences(const Reading& reference, const Reading& candidate) {
  return differences(reference, candidate, {kContext, kNames});
}

}  // namespace lockstep
