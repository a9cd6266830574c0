#pragma once

#include <chrono>
#include <filesystem>
#include <string>

#include "lockstep/observer.hpp"

namespace lockstep::cli {

/// For a command that can resume: Ctrl-C and SIGTERM say how to go on before they end the process.
void explain_interrupts();

/// Shows notes and progress on stderr: a bar on a terminal, and plain lines elsewhere.
class Console {
 public:
  /// The plain lines are also added to `log`, each with its time, once the log's folder exists.
  explicit Console(std::filesystem::path log = {});
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  /// Valid while the console lives.
  Observer observer();
  /// Adds a line to the log alone.
  void log(const std::string& line);
  bool is_all_logged() const { return unlogged_.empty(); }

 private:
  using Clock = std::chrono::steady_clock;

  void print_line(const std::string& line);
  void show(const Progress& progress);
  void clear_bar();

  bool terminal_;
  bool bar_shown_ = false;
  Clock::time_point task_start_;
  Clock::time_point last_shown_;
  std::filesystem::path log_;
  std::string unlogged_;
};

}  // namespace lockstep::cli
