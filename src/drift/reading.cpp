#include "drift/reading.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/escape.hpp"
#include "core/limits.hpp"
#include "core/python_json.hpp"
#include "drift/bands.hpp"
#include "report/format.hpp"
#include "report/read.hpp"
#include "report/table_check.hpp"

namespace lockstep {
namespace {

std::optional<double> perplexity_at(const Field& document, std::string_view place) {
  const auto field = find_at(document, place);
  if (!field) return std::nullopt;
  if (field->number() <= 0) throw field->error("must be above 0");
  return field->number();
}

std::vector<double> losses_at(const Field& document, std::string_view place) {
  std::vector<double> losses;
  if (const auto list = find_at(document, place)) {
    for (const Field& item : list->items()) losses.push_back(item.number());
  }
  return losses;
}

std::array<Series, 4> read_series(const Field& document) {
  const auto series = [&](std::string_view model, std::string_view set, std::string_view perplexity,
                          std::string_view logloss) -> Series {
    const size_t first =
        set == "final" ? losses_at(document, "evaluation_windows.preview.logloss").size() : 0;
    return {model, set, perplexity_at(document, perplexity), losses_at(document, logloss), first};
  };
  return {series("baseline", "preview", "lockstep.baseline_preview_perplexity",
                 "lockstep.windows.preview.baseline_logloss"),
          series("baseline", "final", "baseline_ref.primary_metric.final",
                 "lockstep.windows.final.baseline_logloss"),
          series("subject", "preview", "primary_metric.preview", "evaluation_windows.preview.logloss"),
          series("subject", "final", "primary_metric.final", "evaluation_windows.final.logloss")};
}

TokenTable tokens_beside(const fs::path& file, const Report& report) {
  const fs::path folder = file.parent_path();
  std::error_code absent;
  if (!has_token_table(folder) && !fs::is_symlink(folder / kTokensFileName, absent)) return {};
  TokenTable table = read_token_table(folder);
  const std::optional<std::string> mismatch = table_mismatch(report, table);
  if (!mismatch) return table;
  // A copy under another name may lie in the folder of the report that the table belongs to.
  if (file.filename() != kReportFileName && is_file(folder / kReportFileName)) return {};
  throw bad_input("The token file beside {} is damaged, or from another run: {}. Restore it.", file.string(),
                  *mismatch);
}

}  // namespace

Depth depth_of(const Reading& reading) {
  if (reading.report) return Depth::digests;
  if (std::ranges::any_of(reading.series, [](const Series& series) { return !series.logloss.empty(); }))
    return Depth::windows;
  const auto has_perplexity = [](const Series& series) { return series.perplexity.has_value(); };
  return std::ranges::any_of(reading.series, has_perplexity) ? Depth::perplexities : Depth::ratio;
}

Field read_document(const fs::path& file) {
  return parse_json(quote_non_finite(read_file(file, kLargestJson)), printable(file.string()));
}

bool has_lockstep_key(const Field& document) { return document.raw().contains("lockstep"); }

std::optional<std::string> tokens_fault(const Reading& reference, const Reading& candidate) {
  const auto fault = [](std::string_view side, std::string_view what) {
    return fmt::format("the {}'s {} {}", side, kTokensFileName, what);
  };
  if (reference.tokens.scored.empty()) return fault("reference", "is missing");
  if (candidate.tokens.scored.empty()) return fault("candidate", "is missing");
  if (reference.tokens.scored != candidate.tokens.scored) return fault("candidate", "scores other tokens");
  return std::nullopt;
}

std::vector<Role> distinct_roles(const Reading& reference, const Reading& candidate) {
  const auto one_model = [](const Reading& side) {
    return side.tokens[kBaselineLoss] == side.tokens[kSubjectLoss];
  };
  if (one_model(reference) && one_model(candidate)) return {kRoles.back()};
  return {kRoles.begin(), kRoles.end()};
}

std::string window_name(const Reading& reading, size_t window) {
  return fmt::format("window {} ({} set)", window,
                     window < reading.series.back().first_window ? "preview" : "final");
}

std::optional<Field> find_at(const Field& document, std::string_view place) {
  const size_t dot = place.find('.');
  std::optional<Field> member = document.find(place.substr(0, dot));
  if (!member || dot == std::string_view::npos) return member;
  return find_at(*member, place.substr(dot + 1));
}

std::optional<std::string> text_of(const std::optional<Field>& field) {
  if (!field) return std::nullopt;
  return field->is_string() ? field->string() : field->raw().dump();
}

Reading read_for_drift(const fs::path& path, const fs::path& root) {
  const fs::path file = report_file(root / path);
  const Field document = read_document(file);
  Reading reading{.label = {path.string(), std::string(kUnknownDevice)}, .file = file, .document = document};
  if (has_lockstep_key(document)) reading.report = parse_report(document);
  if (reading.report) reading.tokens = tokens_beside(file, *reading.report);
  if (const auto device = find_at(document, "meta.device")) reading.label.device = device->string();
  reading.ratio = document["primary_metric"]["ratio_vs_baseline"].number();

  // InvarLock also reports accuracies, in the places where a perplexity would stand.
  const auto kind = find_at(document, "primary_metric.kind");
  if (reading.report || !kind || kind->string().starts_with("ppl")) reading.series = read_series(document);
  return reading;
}

}  // namespace lockstep
