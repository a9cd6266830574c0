#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "core/escape.hpp"
#include "core/json.hpp"
#include "lockstep/evidence.hpp"
#include "report/verdict.hpp"

namespace lockstep::cli {
namespace {

void print_summary(const PackOptions& options, const PackResult& result) {
  fmt::print("{}", result.drift ? drift_table(*result.drift) : "One report has no drift to check.\n");
  if (const auto failure = gates_failure(result.gates); failure && (!result.drift || result.drift->passed))
    fmt::print("{}The evidence is sound. {}\n", result.passed ? "" : "FAIL: ", *failure);
  if (options.require_gates && result.gates.empty()) fmt::print("No gate was set, so none could fail.\n");
  fmt::print("\n");
  fmt::print("pack    {}\npage    {}\nsigner  {}\n", printable(options.out.string()),
             printable((options.out / "index.html").string()), result.signer);
}

void print_json(const PackOptions& options, const PackResult& result) {
  Json document = {{"passed", result.passed},
                   {"gates_passed", !gates_failure(result.gates)},
                   {"pack", options.out.string()},
                   {"signer", result.signer},
                   {"holds_text", result.holds_text}};
  if (result.drift) document["drift"] = Json::parse(drift_json(*result.drift));
  fmt::print("{}", format_json(document));
}

}  // namespace

Action define_pack(CLI::App& command) {
  const auto flags = define_flags<PackOptions>(command);
  PackOptions& o = flags->options;
  command.description("Gather reports, their drift and a page into one signed folder");
  command.footer(
      "Example:\n  openssl genpkey -algorithm ed25519 -out release.pem\n"
      "  lockstep pack reports/cpu reports/cuda --out evidence --key release.pem");
  add_path(command, "reference", o.drift.reference, "The first report or sweep, which the others are held to")
      ->type_name("REPORT")
      ->required();
  add_reports(command, "candidates", o.drift.candidates, "The reports of the other devices");
  add_path(command, "--out", o.out, "The folder to make")->type_name("DIR")->required();
  add_path(command, "--key", o.key, "The Ed25519 private key to sign with, as PEM")->required();
  command.add_flag("--without-text", o.without_text,
                   "Leave the evaluated text out; a replay then needs the corpus");
  add_drift_flags(command, o.drift);
  add_gates_flag(command, o.require_gates);
  return [flags] {
    Console console;
    const PackResult result = make_pack(flags->options, console.observer());
    if (result.holds_text)
      console.observer().note(
          "The pack holds the evaluated text. Share it as you would the corpus, or pack --without-text.");
    flags->json ? print_json(flags->options, result) : print_summary(flags->options, result);
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
