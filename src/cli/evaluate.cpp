#include "lockstep/evaluate.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "core/json.hpp"
#include "core/names.hpp"
#include "core/text.hpp"

namespace lockstep::cli {
namespace {

void add_flags(CLI::App& command, EvaluateOptions& o) {
  set_flag_defaults(command);

  command.option_defaults()->group("Models");
  command.add_option("--baseline", o.baseline, "A hub id, a Hugging Face folder or a TorchScript file")
      ->required()
      ->type_name("MODEL");
  command.add_option("--subject", o.subject, "The model to compare with the baseline")
      ->required()
      ->type_name("MODEL");
  add_choice<Dtype>(command, "--subject-dtype", o.subject_dtype, kDtypeNames,
                    "The type that the subject alone computes in");
  add_rounding(command, "--subject-round", o.subject_round,
               "Put the subject's weights on a grid with so many fractional bits");
  add_path(command, "--baseline-report", o.baseline_report,
           "Take the baseline's losses from this earlier report, which must match")
      ->type_name("DIR");

  add_data_flags(command, o.data);

  command.option_defaults()->group("Windows (flags override the profile, which overrides the preset)");
  command.add_option("--preset", o.preset, "A YAML file, or a built-in preset")->type_name("FILE|NAME");
  command.add_option("--profile", o.profile, "dev: the preset's counts; ci: 200 + 200; release: all")
      ->type_name("NAME");
  add_integer(command, "--seq-len", o.seq_len, "Tokens in a window");
  add_integer(command, "--preview-n", o.preview_n, "Windows in the preview set");
  add_integer(command, "--final-n", o.final_n, "Windows in the final set, which gives the ratio");
  add_integer(command, "--seed", o.seed, "Draws the windows and the bootstrap");

  add_execution_flags(command, o.execution);
  command.add_flag("--allow-tf32", o.execution.allow_tf32,
                   "Switch TF32 on, for a pilot that `calibrate` reads and `drift` refuses");
  command.add_option("--execution-mode", "Lockstep runs on the host")
      ->check(CLI::IsMember({"host"}))
      ->expected(1)
      ->type_name("");

  add_rank_timeout(command, o.rank_timeout);

  command.option_defaults()->group("Results");
  command
      .add_option("--max-ratio", o.max_ratio,
                  "Exit 1 when the upper end of the ratio's interval is above this")
      ->check(refuse_empty)
      ->type_name("X");
  add_path(command, "--report-out", o.report_out, "The folder for the report")
      ->type_name("DIR")
      ->default_str(o.report_out.string());
  add_path(command, "--out", o.out, "The folder for the journal, the log and timings")
      ->type_name("DIR")
      ->default_str(o.out.string());
}

EvaluateResult evaluate_with_log(const EvaluateOptions& options) {
  const fs::path log = options.out / "evaluate.log";
  Console console(log);
  try {
    EvaluateResult result = evaluate(options, console.observer());
    if (result.rank != 0) return result;
    console.log(fmt::format("Wrote {}", result.report.string()));
    if (!console.is_all_logged()) console.observer().note(fmt::format("Cannot write {}.", log.string()));
    return result;
  } catch (const Error& error) {
    console.log(error.what());
    throw;
  }
}

void print_summary(const EvaluateOptions& options, const EvaluateResult& result) {
  fmt::print("{} preview + {} final windows of {} tokens; {} tokens scored\n",
             with_commas(result.preview_windows), with_commas(result.final_windows), result.seq_len,
             with_commas(result.scored_tokens));
  fmt::print("{}, {} {}, determinism {}\n\n", result.device, name_of(options.execution.numerics),
             name_of(options.execution.dtype), result.determinism);
  fmt::print("{:<10}  {:>11}  {:>11}  {:<16}  model\n", "perplexity", "preview", "final", "loss digest");
  const auto row = [](std::string_view role, const ModelResult& model, const std::string& id) {
    fmt::print("{:<10}  {:>#11.7g}  {:>#11.7g}  {:.16}  {}\n", role, model.preview_perplexity,
               model.final_perplexity, model.losses_digest, id);
  };
  row("baseline", result.baseline, options.baseline + (options.baseline_report ? ", as stored" : ""));
  row("subject", result.subject,
      options.subject + (options.subject_dtype ? " in " + name_of(*options.subject_dtype) : "") +
          (options.subject_round ? " rounded to " + name_of(*options.subject_round) : ""));
  fmt::print("\nratio   {:#.7g} ({:g}% interval {:#.7g} to {:#.7g})\n", result.ratio, 100 * result.confidence,
             result.ratio_low, result.ratio_high);
  if (result.max_ratio) {
    fmt::print("gate    {}: the interval's upper end is {} --max-ratio {}\n",
               result.passed ? "passed" : "FAILED", result.passed ? "within" : "above", *result.max_ratio);
  }
  fmt::print("report  {}\npage    {}\n", result.report.string(), result.page.string());
}

void print_json(const EvaluateOptions& options, const EvaluateResult& result) {
  const auto model = [](const ModelResult& scores, const std::string& id) {
    return Json{{"id", id},
                {"preview", scores.preview_perplexity},
                {"final", scores.final_perplexity},
                {"losses_digest", scores.losses_digest}};
  };
  fmt::print("{}",
             format_json({{"passed", result.passed},
                          {"ratio", result.ratio},
                          {"ratio_interval", {result.ratio_low, result.ratio_high}},
                          {"max_ratio", or_null(result.max_ratio)},
                          {"baseline", model(result.baseline, options.baseline)},
                          {"subject", model(result.subject, options.subject)},
                          {"scored_tokens", result.scored_tokens},
                          {"device", result.device},
                          {"numerics", name_of(options.execution.numerics)},
                          {"dtype", name_of(options.execution.dtype)},
                          {"subject_dtype", name_of(options.subject_dtype.value_or(options.execution.dtype))},
                          {"baseline_reused", options.baseline_report.has_value()},
                          {"determinism", result.determinism},
                          {"report", result.report.string()},
                          {"page", result.page.string()}}));
}

}  // namespace

Action define_evaluate(CLI::App& command) {
  const auto flags = define_flags<EvaluateOptions>(command);
  command.description("Score a baseline and a subject on the same windows, and write a report");
  command.footer(
      "Example:\n  lockstep evaluate --allow-network --baseline gpt2 --subject distilgpt2 --profile ci");
  add_flags(command, flags->options);
  return [flags] {
    flags->options.join_ranks = true;
    explain_interrupts();
    const EvaluateResult result = evaluate_with_log(flags->options);
    // If these failed too, torchrun could end rank 0 before it has printed the summary.
    if (result.rank != 0) return Status::ok;
    flags->json ? print_json(flags->options, result) : print_summary(flags->options, result);
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
