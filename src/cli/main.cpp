#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <tuple>

#include "cli/commands.hpp"
#include "cli/completion.hpp"
#include "core/error.hpp"
#include "core/json.hpp"

namespace lockstep::cli {
namespace {

constexpr std::string_view kLostFile =
    "A file, such as a model's weights, was written to during the run, or its disk was lost.";

/// The flag is looked for here, since the command line may be what is wrong.
bool wants_json(std::span<char*> words) {
  const auto end = std::ranges::find(words, std::string_view("--"));
  return std::find(words.begin(), end, std::string_view("--json")) != end;
}

/// What a failure prints.
struct Failure {
  std::string text;  ///< For stderr.
  std::string json;  ///< For stdout, or empty.
};

Failure failure_of(Status status, std::string_view cause, bool json) {
  const std::string message = printable_lines(cause);
  Json document = {{"error", {{"status", static_cast<int>(status)}, {"message", message}}}};
  if (status == Status::check_failed) document["passed"] = false;
  return {fmt::format("lockstep: {}\n", message), json ? format_json(document) : ""};
}

/// Made beforehand, since a signal's handler may not allocate.
Failure lost_file;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

/// A mapped file that has been cut short raises SIGBUS where it is read.
void report_lost_file(int /*signal*/) {
  std::ignore = write(STDERR_FILENO, "\n", 1);
  std::ignore = write(STDERR_FILENO, lost_file.text.data(), lost_file.text.size());
  std::ignore = write(STDOUT_FILENO, lost_file.json.data(), lost_file.json.size());
  _exit(static_cast<int>(Status::run_failed));
}

Status run(int argc, char** argv) {
  CLI::App app(
      "Measures a language model's perplexity and how far it has moved, and checks that devices agree.",
      "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  bool completion = false;
  app.add_flag("--completion", completion, "Print a script for bash or zsh that completes flags");
  app.footer("Exit status: 0 every check held, 1 a check failed, 2 bad usage or input, 3 the run failed.");
  app.require_subcommand(0, 1);

  std::map<const CLI::App*, Action> actions;
  const auto add = [&](const char* name, Action (*define)(CLI::App&)) {
    CLI::App* command = app.add_subcommand(name);
    actions[command] = define(*command);
  };
  add("evaluate", define_evaluate);
  add("sweep", define_sweep);
  add("perplexity", define_perplexity);
  add("audit", define_audit);
  add("drift", define_drift);
  add("calibrate", define_calibrate);
  add("pack", define_pack);
  add("verify", define_verify);
  add("doctor", define_doctor);
  add("bisect", define_bisect);
  add("probe", define_probe);
  add("compare", define_compare);
  add("study", define_study);

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Status::ok;
  } catch (const CLI::ParseError& error) {
    const bool data_took_it = dynamic_cast<const CLI::RequiredError*>(&error) != nullptr &&
                              std::find(argv, argv + argc, std::string_view("--data")) != argv + argc;
    throw bad_input(
        "{}\n{}Run with --help for more information.", error.what(),
        Lines{data_took_it
                  ? "--data takes every word up to the next flag, so a model or a report goes before it.\n"
                  : ""});
  }
  if (completion) {
    // It must not stand in for a command, whose exit status of 0 would then be taken for a pass.
    if (!app.get_subcommands().empty()) throw bad_input("--completion takes no command.");
    fmt::print("{}", completion_script(app));
    return Status::ok;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return Status::bad_input;
  }
  const Status status = actions.at(app.get_subcommands().front())();
  if (std::fflush(stdout) != 0)
    throw Error(Status::run_failed, "Cannot write the result to standard output.");
  return status;
}

}  // namespace
}  // namespace lockstep::cli

int main(int argc, char** argv) try {
  using lockstep::Status;
  namespace cli = lockstep::cli;
  // A file size limit then shows as a failed write, which removes its partial file.
  std::signal(SIGXFSZ, SIG_IGN);
  const bool json = cli::wants_json({argv, argv + argc});
  // After `2>&-`, the journal would get stderr's descriptor, and its messages.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  try {
    cli::lost_file = cli::failure_of(Status::run_failed, cli::kLostFile, json);
    std::signal(SIGBUS, cli::report_lost_file);
    return static_cast<int>(cli::run(argc, argv));
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const lockstep::Error*>(&error);
    const Status status = ours != nullptr ? ours->status() : Status::run_failed;
    const cli::Failure failure = cli::failure_of(status, error.what(), json);
    std::fputs(failure.text.c_str(), stderr);
    std::fputs(failure.json.c_str(), stdout);
    return static_cast<int>(status);
  }
} catch (...) {
  std::fputs("lockstep: The run failed, and its cause could not be printed.\n", stderr);
  return static_cast<int>(lockstep::Status::run_failed);
}
