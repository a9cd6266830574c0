// The summaries that people read: the terminal's table, Markdown and JUnit XML.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "core/escape.hpp"
#include "core/junit.hpp"
#include "core/text.hpp"
#include "drift/wording.hpp"
#include "report/verdict.hpp"

namespace lockstep {
namespace {

using namespace wording;

std::string outcome(const DriftCheck& check) {
  return fmt::format("{}{}{}", check.passed ? "ok" : "FAIL", check.detail.empty() ? "" : ": ", check.detail);
}

std::string change(const Difference& difference) {
  return fmt::format("{}: {} -> {}", difference.field, shown(difference.reference),
                     shown(difference.candidate));
}

JunitFile::Case test_case(const DriftCheck& check) {
  std::vector<std::string> parts;
  if (check.measurement) {
    const Cells row = cells(check);
    parts.push_back(fmt::format("reference {}, candidate {}: a drift of {} against a band of {}",
                                row.reference, row.candidate, row.drift, row.band));
  }
  if (!check.detail.empty()) parts.push_back(check.detail);
  return {check.name, JunitFile::result_of(check.passed), fmt::format("{}", fmt::join(parts, "; "))};
}

}  // namespace

std::string drift_table(const DriftResult& result) {
  const auto row = [](const std::string& name, const Cells& values, const std::string& last) {
    return fmt::format("  {:<27} {:>12} {:>12} {:>15} {:>11}  {}\n", name, values.reference, values.candidate,
                       values.drift, values.band, printable(last));
  };
  std::string text = fmt::format("Reference: {}\n", printable(title(result.reference)));
  for (const CandidateDrift& candidate : result.candidates) {
    text += fmt::format("\nCandidate: {}\n", printable(title(candidate.report)));
    text += row("check", {"reference", "candidate", "drift", "band"}, "result");
    for (const DriftCheck& check : candidate.checks) text += row(check.name, cells(check), outcome(check));
    if (!candidate.context.empty()) text += "  Context that differs:\n";
    for (const Difference& difference : candidate.context)
      text += fmt::format("    {}\n", printable(change(difference)));
    for (const std::string& notice : candidate.notices)
      text += fmt::format("  Notice: {}\n", printable(notice));
    if (!candidate.bisect.empty())
      text +=
          fmt::format("  To find the first operator that differs:\n    {}\n", printable(candidate.bisect));
  }
  return text + fmt::format("\n{}\n", printable(verdict(result)));
}

std::string drift_markdown(const DriftResult& result) {
  const auto row = [](std::initializer_list<std::string> values) {
    std::string line = "|";
    for (const std::string& value : values) line += fmt::format(" {} |", markdown_text(value));
    return line + '\n';
  };
  std::string text = fmt::format("# Device drift\n\n**{}**\n\nReference: {}\n",
                                 markdown_text(verdict(result)), markdown_text(title(result.reference)));
  if (!result.required_devices.empty()) text += '\n';
  for (const RequiredDevice& required : result.required_devices)
    text += fmt::format("- {}\n", markdown_text(presence(required)));

  for (const CandidateDrift& candidate : result.candidates) {
    text += fmt::format("\n## {}\n\n", markdown_text(title(candidate.report)));
    text += "| Check | Reference | Candidate | Drift | Band | Result |\n|---|--:|--:|--:|--:|---|\n";
    for (const DriftCheck& check : candidate.checks) {
      const Cells values = cells(check);
      text +=
          row({check.name, values.reference, values.candidate, values.drift, values.band, outcome(check)});
    }
    if (!candidate.context.empty())
      text += "\n| Context that differs | Reference | Candidate |\n|---|---|---|\n";
    for (const Difference& difference : candidate.context)
      text += row({difference.field, shown(difference.reference), shown(difference.candidate)});
    for (const std::string& notice : candidate.notices)
      text += fmt::format("\nNotice: {}\n", markdown_text(notice));
    if (!candidate.bisect.empty())
      text +=
          fmt::format("\nTo find the first operator that differs:\n\n    {}\n", printable(candidate.bisect));
  }
  return text;
}

std::string drift_junit(const DriftResult& result) {
  JunitFile file;
  for (const CandidateDrift& candidate : result.candidates) {
    std::vector<JunitFile::Case> cases;
    std::ranges::transform(candidate.checks, std::back_inserter(cases), test_case);
    std::vector<std::string> output = {"Reference: " + title(result.reference)};
    std::ranges::transform(candidate.context, std::back_inserter(output), change);
    for (const std::string& notice : candidate.notices) output.push_back("Notice: " + notice);
    if (!candidate.not_compared.empty()) output.push_back("Not compared: " + candidate.not_compared);
    if (!candidate.not_compared.empty() && candidate.bit_for_bit)
      cases.push_back({"not_compared", JunitFile::Result::skipped, candidate.not_compared});
    file.add_suite(title(candidate.report), cases, output);
  }
  for (const GatedReport& report : result.gated) {
    std::vector<JunitFile::Case> gates;
    for (const Gate& gate : report.gates) {
      gates.push_back({gate.flag, JunitFile::result_of(gate.passed),
                       trim(fmt::format("{}. {}", gate_text(gate), report.interval_caveat))});
    }
    file.add_suite("the gates of " + report.path, gates, {});
  }
  std::vector<JunitFile::Case> devices;
  for (const RequiredDevice& required : result.required_devices)
    devices.push_back({required.device, JunitFile::result_of(required.present), presence(required)});
  if (!devices.empty()) file.add_suite("required devices", devices, {});
  std::vector<JunitFile::Case> others;
  for (const std::string& path : result.not_compared)
    others.push_back({path, JunitFile::Result::skipped, "The other side has no report of this subject."});
  if (!others.empty()) file.add_suite("not compared", others, {});
  return file.text("lockstep drift");
}

}  // namespace lockstep
