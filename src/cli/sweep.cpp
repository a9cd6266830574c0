#include "lockstep/sweep.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/evaluation.hpp"
#include "cli/flags.hpp"
#include "core/escape.hpp"

namespace lockstep::cli {

Action define_sweep(CLI::App& command) {
  const auto flags = define_flags<SweepOptions>(command);
  SweepOptions& o = flags->options;
  command.description("Set several subjects against one baseline, in one table of size, KL and perplexity");
  command.footer(
      "Example:\n  lockstep sweep ./base ./int8 ./int4 --data corpus.txt --numerics exact --max-kl 0.05");
  command
      .add_option("BASELINE", o.evaluation.baseline,
                  "A hub id, a Hugging Face folder, a GGUF or a TorchScript file")
      ->required()
      ->type_name("");
  command.add_option("SUBJECT", o.subjects, "The models to compare with the baseline")
      ->required()
      ->type_name("");
  set_flag_defaults(command);
  add_evaluation_flags(command, o.evaluation);
  return [flags] {
    flags->options.evaluation.join_ranks = true;
    SweepResult result;
    run_logged(flags->options.evaluation.out / "sweep.log", [&](const Observer& observer) {
      result = sweep(flags->options, observer);
      return result.page;
    });
    if (result.rank != 0) return Status::ok;
    fmt::print("{}", flags->json
                         ? sweep_json(result)
                         : fmt::format("{}page  {}\n", sweep_table(result), printable(result.page.string())));
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
