#pragma once

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "core/files.hpp"
#include "core/json.hpp"

namespace lockstep {

/// How long each stage of a run took. It is kept under --out, since the report must not change between runs.
class Timings {
 public:
  /// Ends the current stage under this name, and starts the next.
  void mark(std::string stage);
  /// Writes them as JSON after the keys of `document`, with the process's peak memory.
  void write(const fs::path& path, Json document) const;

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
  std::vector<std::pair<std::string, double>> seconds_;
};

}  // namespace lockstep
