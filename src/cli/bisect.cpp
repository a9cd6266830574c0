#include "cli/instrument.hpp"
#include "core/names.hpp"

namespace lockstep::cli {

Action define_bisect(CLI::App& command) {
  const auto flags = define_flags<diagnose::BisectOptions>(command);
  diagnose::BisectOptions& o = flags->options;
  command.description("Find the first operator at which two runs of one window part");
  command.footer(
      "Examples:\n  lockstep bisect gpt2 --report reports/cpu --window 3 --device cpu --against-device cuda\n"
      "  lockstep bisect gpt2 --report reports/cpu --window 3 --record here.safetensors\n"
      "  lockstep bisect here.safetensors there.safetensors");
  command.add_option("subjects", o.subjects, "A model, or two recordings")
      ->expected(1, 2)
      ->required()
      ->type_name("MODEL|FILE");
  set_flag_defaults(command);
  add_path(command, "--record", o.record, "Keep this run in a file, to compare with another machine's");
  add_rounding(command, "--round", o.rounding, "Round the weights, as evaluate's --subject-round did");
  add_data_flags(command, o.data);
  add_path(command, "--report", o.report, "Take the window from this report, in place of --data")
      ->type_name("REPORT");
  add_integer(command, "--window", o.window, "Which window, from 0; by default the first");
  add_integer(command, "--seq-len", o.seq_len, "Tokens in a window of --data; by default 512");
  add_execution_flags(command, o.execution);

  command.option_defaults()->group("What the second run changes");
  command.add_option("--against-device", o.against.device)->type_name("DEVICE");
  add_choice<Numerics>(command, "--against-numerics", o.against.numerics, kNumericsNames, "");
  add_integer(command, "--against-arithmetic", o.against.arithmetic, "");
  add_choice<Dtype>(command, "--against-dtype", o.against.dtype, kDtypeNames, "");
  add_integer(command, "--against-batch-size", o.against.batch_size, "");
  add_integer(command, "--against-threads", o.against.threads, "");
  command.add_option("--against-model", o.against.model, "One with the same graph")->type_name("MODEL");
  command.final_callback([&command, &o] {
    o.chose_numerics = command.count("--numerics") > 0;
    o.chose_dtype = command.count("--dtype") > 0;
    o.chose_activations = command.count("--activations") > 0;
    if (o.subjects.size() == 2 && command.count_all() > 2 + command.count("--json") + command.count())
      throw CLI::ValidationError(
          "Two recordings take no flag but --json. A second model is --against-model.");
  });
  return instrument_action(flags, diagnose::bisect);
}

}  // namespace lockstep::cli
