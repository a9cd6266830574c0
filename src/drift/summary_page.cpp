#include "core/text.hpp"
#include "drift/checked.hpp"
#include "drift/wording.hpp"
#include "pages/charts.hpp"
#include "pages/contrast.hpp"
#include "report/tokens.hpp"
#include "report/verdict.hpp"

namespace lockstep {
namespace {

using pages::Html;
using pages::Row;

std::string name_of(const Reading& reading) {
  if (!reading.report) return wording::title(reading.label);
  return fmt::format("{} ({}, {})", reading.label.path, reading.label.device, precision_of(*reading.report));
}

Html opening(const CheckedReports& checked) {
  std::vector<std::string> warnings;
  const auto warn_of = [&](const Reading& reading) {
    if (!reading.report) return;
    for (const std::string& caveat : caveats_of(*reading.report))
      warnings.push_back(reading.label.path + ": " + caveat);
  };
  for (const Reading& reference : checked.references) warn_of(reference);
  for (const Candidate& candidate : checked.candidates) warn_of(candidate.reading);

  const Reading& first = checked.references.front();
  const bool is_one = checked.given_references == 1;
  std::string detail =
      fmt::format("The reference is {}.", is_one ? name_of(first) : wording::title(checked.result.reference));
  if (const auto& report = first.report) {
    detail += fmt::format(" It scores {} against {} on {}, in windows of {} tokens.",
                          is_one ? report->subject.id : counted(std::ssize(checked.references), "subject"),
                          report->baseline.id, report->dataset.split, report->dataset.seq_len);
  }
  const bool passed = checked.result.passed && checked.result.gates_passed;
  return pages::verdict("device drift", passed ? pages::Tone::pass : pages::Tone::fail,
                        wording::verdict(checked.result), detail, warnings);
}

Html against_bands(const CandidateDrift& candidate, const Reading& reference, const Reading& reading) {
  std::vector<Row> rows;
  for (const DriftCheck& check : candidate.checks) {
    const wording::Cells values = wording::cells(check);
    const auto& measured = check.measurement;
    rows.push_back({pages::over_note(check.name, check.detail), values.reference, values.candidate,
                    values.drift, values.band,
                    measured ? pages::gauge(measured->drift, measured->band, check.passed) : Html(),
                    pages::badge(check.passed)});
  }
  Html html = Html::format(
      "<h3>{} {}</h3>\n{}", pages::badge(candidate.passed), name_of(reading),
      pages::table("lrrrrrr",
                   {"Check", "Reference", "Candidate", "Drift", "Band", "To band, log scale", "Result"}, rows,
                   pages::Narrow::stacks));
  for (const std::string& notice : candidate.notices)
    html += Html::format("<p class=\"warning\">{}</p>\n", notice);
  if (!candidate.bisect.empty())
    html += Html::format("<p class=\"note\">To find the first operator that differs: <code>{}</code></p>\n",
                         candidate.bisect);
  if (const auto fault = tokens_fault(reference, reading))
    html += Html::format("<p class=\"note\">No tokens are shown, because {}.</p>\n", *fault);
  return html;
}

void add_contrasts(const Reading& reference, const Reading& candidate,
                   std::vector<pages::Contrast>& contrasts) {
  if (!reference.report || tokens_fault(reference, candidate)) return;
  for (const Role& role : distinct_roles(reference, candidate)) {
    contrasts.push_back({fmt::format("{} minus the reference: the {}", candidate.label.path, role.name),
                         *reference.report, reference.tokens, reference.tokens[role.losses],
                         candidate.tokens[role.losses]});
  }
}

Html platforms(const CandidateDrift& candidate) {
  std::vector<Row> rows;
  rows.reserve(candidate.context.size());
  for (const Difference& difference : candidate.context)
    rows.push_back(
        {difference.field, wording::shown(difference.reference), wording::shown(difference.candidate)});
  return Html::format(
      "<h3>{}</h3>\n{}", candidate.report.path,
      rows.empty() ? Html::format("<p>Nothing that the reports record.</p>\n")
                   : pages::table("lll", {"Field", "Reference", "Candidate"}, rows, pages::Narrow::stacks));
}

}  // namespace

std::string drift_page(const CheckedReports& checked, const Html& preface) {
  Html bands;
  Html context;
  std::vector<pages::Contrast> contrasts;
  for (size_t i = 0; i < checked.candidates.size(); ++i) {
    const auto& [reading, reference] = checked.candidates[i];
    bands += against_bands(checked.result.candidates[i], checked.references[reference], reading);
    add_contrasts(checked.references[reference], reading, contrasts);
    context += platforms(checked.result.candidates[i]);
  }
  return pages::document(
      "Lockstep: " + wording::verdict(checked.result),
      Html::format("{}{}{}{}{}", opening(checked), preface,
                   pages::section("Devices against their bands", bands), pages::contrast_sections(contrasts),
                   pages::section("What differed between the platforms", context)));
}

}  // namespace lockstep
