#include "lockstep/calibrate.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "core/names.hpp"

namespace lockstep::cli {

Action define_calibrate(CLI::App& command) {
  const auto flags = define_flags<CalibrateOptions>(command);
  CalibrateOptions& o = flags->options;
  command.description("Turn pilot reports into drift bands, with the table that justifies them");
  command.footer("Example:\n  lockstep calibrate pilots/exact pilots/cpu pilots/cuda --out bands.yaml");
  add_reports(command, "reports", o.reports, "A reference and its pilots; another model's may follow")
      ->required();
  add_path(command, "--out", o.out, "Write the bands here, for `drift --bands`");
  add_path(command, "--table-out", o.table_out, "Write the table here too, as Markdown");
  add_choice<Dtype>(command, "--dtype", o.dtype, kDtypeNames, "Pilots of this type set the bands");
  command.add_option("--margin", o.margin, "A band is at least this many times the largest drift")
      ->type_name("X")
      ->capture_default_str();
  add_path(command, "--bands", o.bands, "Hold the pilots to these bands, in place of new ones")
      ->type_name("FILE|NAME");
  return [flags] {
    const CalibrateResult result = calibrate(flags->options);
    fmt::print("{}", flags->json ? calibration_json(result) : calibration_markdown(result));
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
