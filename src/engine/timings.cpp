#include "engine/timings.hpp"

#include <sys/resource.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace lockstep {
namespace {

std::int64_t peak_host_bytes() {
  // On Linux getrusage() starts from the size of whatever launched the program, and this does not.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (std::int64_t kibibytes = 0; word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

}  // namespace

void Timings::mark(std::string stage) {
  const auto now = std::chrono::steady_clock::now();
  seconds_.emplace_back(std::move(stage),
                        std::chrono::duration<double>(now - std::exchange(last_, now)).count());
}

void Timings::write(const fs::path& path, Json document) const {
  document["peak_host_bytes"] = peak_host_bytes();
  for (const auto& [stage, seconds] : seconds_) document["seconds"][stage] = seconds;
  write_file(path, format_json(document));
}

}  // namespace lockstep
