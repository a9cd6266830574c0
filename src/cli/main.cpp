#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>
#include <tuple>

#include "cli/commands.hpp"

namespace lockstep::cli {
namespace {

/// A mapped file that has been cut short raises SIGBUS where it is read.
void report_lost_file(int /*signal*/) {
  constexpr std::string_view message =
      "\nlockstep: A file, such as a model's weights, was written to during the run, or its disk was lost.\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  _exit(static_cast<int>(Status::run_failed));
}

Status run(int argc, char** argv) {
  CLI::App app(
      "Measures a language model's perplexity and how far it has moved, and checks that devices agree.",
      "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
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
  } catch (const CLI::RequiredError& error) {
    app.exit(error);
    if (std::find(argv, argv + argc, std::string_view("--data")) != argv + argc)
      fmt::print(stderr,
                 "--data takes every word up to the next flag, so a model or a report goes before it.\n");
    return Status::bad_input;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? Status::ok : Status::bad_input;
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

int main(int argc, char** argv) {
  // A file size limit then shows as a failed write, which removes its partial file.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, lockstep::cli::report_lost_file);
  // After `2>&-`, the journal would get stderr's descriptor, and its messages.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  try {
    return static_cast<int>(lockstep::cli::run(argc, argv));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "lockstep: %s\n", error.what());
    const auto* ours = dynamic_cast<const lockstep::Error*>(&error);
    return static_cast<int>(ours != nullptr ? ours->status() : lockstep::Status::run_failed);
  }
}
