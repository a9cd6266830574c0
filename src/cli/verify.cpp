#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "core/escape.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "lockstep/evidence.hpp"
#include "report/verdict.hpp"

namespace lockstep::cli {
namespace {

constexpr const char* kUncheckedSigner =
    "The signer is unchecked: anyone can sign a pack with a key of their own. Pass --public-key.";

void add_flags(CLI::App& command, VerifyOptions& o) {
  set_flag_defaults(command);
  add_path(command, "path", o.path,
           "A report's folder or JSON file, a sweep's or an audit's folder, or a pack")
      ->type_name("REPORT|PACK")
      ->required();
  add_path(command, "--public-key", o.public_key, "The PEM key of the signer that the pack should have");
  add_band_flags(command, o.tolerance, o.bands);
  add_gates_flag(command, o.require_gates);
  add_data_flags(command, o.data);

  command.option_defaults()->group("Replay");
  const auto set_count = [&o](const std::string& text) {
    o.replay = text == "all" ? std::numeric_limits<std::int64_t>::max() : parse_integer("--replay", text);
  };
  command.add_option_function<std::string>("--replay", set_count, "Score so many windows again, and compare")
      ->type_name("N|all");
  command.add_option("--baseline", o.baseline, "Your copy of the report's baseline")->type_name("MODEL");
  command.add_option("--model", o.baseline, "For an audit, your copy of its model")
      ->excludes("--baseline")
      ->type_name("MODEL");
  const auto set_subjects = [&o](const std::vector<std::string>& given) {
    o.subject = given.back();
    o.more_subjects.assign(given.begin(), given.end() - 1);
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--subject", set_subjects,
          "Your copy of its subject, if that is another model; for a sweep, once for each")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->allow_extra_args(false)
      ->type_name("MODEL");
  add_integer(command, "--seed", o.seed, "Repeats an earlier choice of windows; by default it is random");
  command
      .add_option("--forged-share", o.forged_share,
                  "The share of forged windows to give the chance of catching")
      ->type_name("X");
  add_device_flags(command, o.execution);
  add_memory_flag(command, o.execution);
}

void print_checks(const std::vector<Finding>& checks) {
  for (const Finding& check : checks)
    fmt::print("  {:<4}  {:<15}  {}\n", check.passed ? "ok" : "FAIL", check.name, printable(check.detail));
}

void print_replay(const Replay& replay) {
  fmt::print("  Replayed {} of {} on {}, {}, with seed {}.\n", with_commas(std::ssize(replay.windows)),
             counted(replay.total_windows, "window"), replay.device,
             replay.bit_for_bit ? "held to equal bits" : "held to the bands", replay.seed);
  // Only a certainty is shown as one.
  const bool certain = std::ssize(replay.windows) + replay.forged_windows > replay.total_windows;
  fmt::print("  With {} of them forged, the chance of catching one was {:.4g}%.\n",
             with_commas(replay.forged_windows), certain ? 100 : std::min(100 * replay.chance, 99.99));
}

/// The author chose the limits, so a reviewer must see them.
void print_gates(const std::vector<Gate>& gates) {
  std::set<std::string> limits;
  for (const Gate& gate : gates) limits.insert(fmt::format("{} {}", gate.flag, gate.limit));
  if (!limits.empty()) fmt::print("The author's gates: {}\n", fmt::join(limits, ", "));
}

/// Of the evidence, and of the subject if that failed.
std::string verdict_of(const VerifyOptions& options, const VerifyResult& result) {
  const std::optional<std::string> failure = gates_failure(result.gates);
  if (!result.sound) return trim("FAIL: a check did not hold. " + failure.value_or(""));
  std::vector<std::string> unchecked;
  if (result.pack && !result.pack->signer_checked) unchecked.emplace_back("the signer is unchecked");
  const auto skipped =
      std::ranges::count_if(result.reports, [](const VerifiedReport& report) { return !report.replay; });
  if (options.replay && skipped > 0)
    unchecked.push_back(fmt::format("{} of {} {} not replayed", skipped,
                                    counted(std::ssize(result.reports), "report"),
                                    skipped == 1 ? "was" : "were"));
  if (options.require_gates && result.gates.empty()) unchecked.emplace_back("no gate was set");
  const std::string held = unchecked.empty()
                               ? "every check held."
                               : fmt::format("every check held, but {}.", fmt::join(unchecked, " and "));
  if (!failure) return "PASS: " + held;
  return fmt::format("{}The evidence is sound: {} {}", result.passed ? "" : "FAIL: ", held, *failure);
}

void print_summary(const VerifyOptions& options, const VerifyResult& result) {
  if (const auto& pack = result.pack) {
    fmt::print("Pack: {}\n", printable(options.path.string()));
    print_checks(pack->checks);
    if (!options.public_key) fmt::print("  Notice: {}\n", kUncheckedSigner);
    if (pack->drift) fmt::print("\n{}", drift_table(*pack->drift));
    fmt::print("\n");
  }
  for (const VerifiedReport& report : result.reports) {
    fmt::print("Report: {}\n", printable(report.path));
    print_checks(report.checks);
    if (report.replay) print_replay(*report.replay);
    for (const std::string& notice : report.notices) fmt::print("  Notice: {}\n", printable(notice));
    fmt::print("\n");
  }
  print_gates(result.gates);
  fmt::print("{}\n", verdict_of(options, result));
}

Json checks_json(const std::vector<Finding>& checks) {
  Json list = Json::array();
  for (const Finding& check : checks)
    list.push_back({{"name", check.name}, {"passed", check.passed}, {"detail", check.detail}});
  return list;
}

Json report_json(const VerifiedReport& report) {
  Json entry = {{"path", report.path},
                {"passed", report.passed},
                {"checks", checks_json(report.checks)},
                {"notices", report.notices}};
  if (const auto& replay = report.replay) {
    entry["replay"] = {{"seed", replay->seed},
                       {"windows", replay->windows},
                       {"total_windows", replay->total_windows},
                       {"device", replay->device},
                       {"bit_for_bit", replay->bit_for_bit},
                       {"forged_windows", replay->forged_windows},
                       {"chance", replay->chance}};
  }
  return entry;
}

void print_json(const VerifyResult& result) {
  Json document = {{"passed", result.passed}, {"sound", result.sound}, {"reports", Json::array()}};
  // Evidence that is not sound vouches for no gate.
  document["gates_passed"] = gates_failure(result.gates) ? Json(false) : result.sound ? Json(true) : Json();
  for (const VerifiedReport& report : result.reports) document["reports"].push_back(report_json(report));
  if (const auto& pack = result.pack) {
    document["pack"] = {{"checks", checks_json(pack->checks)},
                        {"signer", pack->signer},
                        {"signer_checked", pack->signer_checked}};
    if (pack->drift) document["pack"]["drift"] = Json::parse(drift_json(*pack->drift));
  }
  fmt::print("{}", format_json(document));
}

}  // namespace

Action define_verify(CLI::App& command) {
  const auto flags = define_flags<VerifyOptions>(command);
  command.description("Check a report or a pack that someone else made");
  command.footer("Example:\n  lockstep verify evidence --public-key release.pub --replay 16 --baseline gpt2");
  add_flags(command, flags->options);
  return [flags] {
    Console console;
    const VerifyResult result = verify(flags->options, console.observer());
    flags->json ? print_json(result) : print_summary(flags->options, result);
    return result.passed ? Status::ok : Status::check_failed;
  };
}

}  // namespace lockstep::cli
