#pragma once

#include <cstdint>
#include <string>

namespace lockstep {

/// This process's place in a job. The default is a process on its own.
struct Launch {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< Among the ranks on this machine.
  std::string host;    ///< Where the ranks meet.
  std::uint16_t port = 0;
  bool hosts_store = false;  ///< Rank 0 does, unless the launcher lends its own.

  /// From the variables that torchrun sets.
  static Launch from_environment();
};

}  // namespace lockstep
