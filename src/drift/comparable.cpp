#include "drift/comparable.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "drift/bits.hpp"
#include "drift/wording.hpp"
#include "report/conditions.hpp"

namespace lockstep {
namespace {

using Places = std::vector<std::string_view>;

Places work_places() {
  return places_of({Bearing::baseline, Bearing::subject, Bearing::windows, Bearing::draw, Bearing::policy});
}

/// The same weights and tokens may go by other names, so between our reports these are context.
Places name_places() { return places_of({Bearing::name, Bearing::corpus}); }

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
  return differences(reference, candidate, {work_places()});
}

void require_comparable(const Reading& reference, const Reading& candidate) {
  require_deterministic(reference);
  require_deterministic(candidate);

  std::vector<Difference> found =
      both_ours(reference, candidate)
          ? differences(reference, candidate, {work_places()})
          : differences(reference, candidate, {work_places(), name_places(), kWorkWithoutDigests});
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
      printable(reference.label.path), printable(candidate.label.path), Lines{lines});
}

std::vector<Difference> context_differences(const Reading& reference, const Reading& candidate) {
  return differences(reference, candidate,
                     {places_of({Bearing::numerics, Bearing::native, Bearing::context}), name_places()});
}

}  // namespace lockstep
