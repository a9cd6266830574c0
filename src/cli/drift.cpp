#include "lockstep/drift.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/flags.hpp"

namespace lockstep::cli {

Action define_drift(CLI::App& command) {
  const auto flags = define_flags<DriftOptions>(command);
  DriftOptions& o = flags->options;
  command.description("Check that reports of the same work agree across devices");
  command.footer(
      "Example:\n  lockstep drift reports/cpu reports/cuda --bands fp32 --summary-out reports/drift");
  add_path(command, "reference", o.reference,
           "The report to compare with: its folder, its JSON file or a sweep")
      ->type_name("REPORT")
      ->required();
  add_reports(command, "candidates", o.candidates, "The reports to check, one or more");
  add_drift_flags(command, o);
  add_path(command, "--summary-out", o.summary_out,
           "Write the result here as JSON, Markdown, JUnit XML and HTML")
      ->type_name("DIR");
  return [flags] {
    const DriftResult result = check_drift(flags->options);
    fmt::print("{}", flags->json ? drift_json(result) : drift_table(result));
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
