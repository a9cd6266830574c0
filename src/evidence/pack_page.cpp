#include "evidence/pack_page.hpp"

#include "pages/evaluation.hpp"
#include "report/format.hpp"
#include "report/verdict.hpp"
#include "sweep/forms.hpp"

namespace lockstep {
namespace {

using pages::Html;

Html contents(const std::vector<AuditedReport>& reports, const std::string& signer) {
  std::vector<pages::Row> rows;
  for (const AuditedReport& packed : reports) {
    const Report& report = packed.audit.report;
    rows.push_back({pages::link(fs::path(packed.path) / kPageFileName, packed.path), report.subject.id,
                    report.context.device, precision_of(report),
                    gates_of(report).empty() ? Html("none set") : pages::badge(gate_passed(report))});
  }
  return pages::section(
      "This pack",
      Html::format(
          "<p>The evidence is sound: each report was true to its tokens when it was packed. The signer's key "
          "has the SHA-256 <code>{}</code>.</p>\n<p class=\"note\">A page proves nothing by itself. Check "
          "the "
          "pack against a key that you trust, with <code>lockstep verify PACK --public-key "
          "FILE</code>.</p>\n{}",
          signer,
          pages::table("llllr", {"Report", "Subject", "Device", "Numerics", "Gates"}, rows,
                       pages::Narrow::stacks)));
}

}  // namespace

std::string pack_page(const std::vector<AuditedReport>& reports, const std::string& signer) {
  const AuditedReport& first = reports.front();
  if (first.sweep.empty())
    return pages::evaluation_page(first.audit.report, first.audit.table, contents(reports, signer));
  SweepResult summary = summary_of(reports);
  for (size_t i = 0; i < reports.size(); ++i) summary.subjects[i].report = reports[i].path;
  return sweep_page(summary, contents(reports, signer));
}

std::string pack_page(const std::vector<AuditedReport>& reports, const std::string& signer,
                      const CheckedReports& drift) {
  return drift_page(drift, contents(reports, signer));
}

}  // namespace lockstep
