#pragma once

#include <stdexcept>
#include <string>

namespace lockstep {

/// The program's exit statuses.
enum class Status {
  ok = 0,
  check_failed = 1,  ///< Drift, a gate, a signature or a replay.
  bad_input = 2,     ///< Bad usage or input, reports that cannot be compared included.
  run_failed = 3,    ///< Device, memory, disk, network or a non-finite loss.
};

/// How a Lockstep function fails, though one that runs no model may also throw std::bad_alloc. The message
/// says what was wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace lockstep
