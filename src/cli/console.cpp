#include "cli/console.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <ctime>
#include <fstream>
#include <tuple>

#include "core/escape.hpp"
#include "core/text.hpp"

namespace lockstep::cli {
namespace {

using Seconds = std::chrono::duration<double>;

/// Unlike fmt::print(), this does not end a long run because stderr has filled its disk.
void show_text(const std::string& text) { std::fputs(text.c_str(), stderr); }

std::string duration_text(double seconds) {
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  const std::int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

std::string amount_text(double amount, const std::string& unit) {
  if (unit == "bytes" && amount >= 1e5) return fmt::format("{:.1f} MB", amount / 1e6);
  if (amount < 10) return fmt::format("{:.2g} {}", amount, unit);
  return fmt::format("{} {}", with_commas(std::llround(amount)), unit);
}

/// "38%, 1,200 tokens/s, 12 s left", or at the end "20,440 tokens in 17 s, 1,200 tokens/s".
std::string status_text(const Progress& progress, double elapsed) {
  const auto done = static_cast<double>(progress.done);
  const auto total = static_cast<double>(progress.total);
  if (progress.done == 0) return amount_text(total, progress.unit);
  const double rate = done / std::max(elapsed, 1e-6);
  if (progress.done >= progress.total) {
    return fmt::format("{} in {}, {}/s", amount_text(done, progress.unit), duration_text(elapsed),
                       amount_text(rate, progress.unit));
  }
  return fmt::format("{}%, {}/s, {} left", progress.done * 100 / progress.total,
                     amount_text(rate, progress.unit), duration_text((total - done) / rate));
}

/// A bar, the status and the task, cut to one line of the terminal.
std::string bar_text(const Progress& progress, const std::string& status) {
  constexpr std::int64_t width = 20;
  const std::int64_t filled =
      std::min(width, progress.done * width / std::max<std::int64_t>(progress.total, 1));
  winsize size{};
  const size_t columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  const std::string line =
      fmt::format("[{:<{}}] {}  {}", std::string(filled, '='), width, status, printable(progress.task));
  return fmt::format("{:.{}}", line, columns - 1);
}

/// What is finished is on the disk already, so there is nothing to save.
void stop(int signal) {
  constexpr std::string_view message = "\nlockstep: Stopped. Run the same command again to resume.\n";
  std::ignore = write(STDERR_FILENO, message.data(), message.size());
  // The first process of a container is spared a signal's default action.
  if (getpid() == 1) _exit(128 + signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void explain_interrupts() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, stop) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

Console::Console(std::filesystem::path log)
    : terminal_(isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb"), log_(std::move(log)) {}

Console::~Console() { clear_bar(); }

Observer Console::observer() {
  return {[this](const std::string& note) { print_line(printable(note)); },
          [this](const Progress& progress) { show(progress); }};
}

void Console::print_line(const std::string& line) {
  clear_bar();
  show_text(line + '\n');
  log(line);
}

void Console::log(const std::string& line) {
  if (log_.empty()) return;
  unlogged_ += fmt::format("{:%FT%TZ}  {}\n", fmt::gmtime(std::time(nullptr)), printable_lines(line));
  if (std::ofstream(log_, std::ios::app) << unlogged_ << std::flush) unlogged_.clear();
}

void Console::show(const Progress& progress) {
  const Clock::time_point now = Clock::now();
  if (progress.done == 0) task_start_ = now;
  const bool ended = progress.done == progress.total;
  if (progress.done != 0 && !ended && now - last_shown_ < Seconds(terminal_ ? 0.1 : 10)) return;
  last_shown_ = now;

  const std::string status = status_text(progress, Seconds(now - task_start_).count());
  if (terminal_ && !ended) {
    show_text(fmt::format("\r{}\033[K", bar_text(progress, status)));
    bar_shown_ = true;
  } else {
    print_line(fmt::format("{}: {}", printable(progress.task), status));
  }
}

void Console::clear_bar() {
  if (bar_shown_) show_text("\r\033[K");
  bar_shown_ = false;
}

}  // namespace lockstep::cli
