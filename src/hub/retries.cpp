#include "hub/retries.hpp"

#include <fmt/format.h>

#include <thread>

namespace lockstep::hub {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr int kMostTries = 5;
constexpr Seconds kFirstWait{0.5};
constexpr Seconds kLongestShortWait{5};
constexpr Seconds kLongestWait{360};  // The hub counts requests in windows of five minutes.

}  // namespace

void Retries::wait(const PassingError& error) {
  const Seconds pause = error.retry_after ? Seconds(*error.retry_after) : kFirstWait * (1 << failures_);
  if (++failures_ == kMostTries)
    throw NetworkError(fmt::format("{} That was the last of {} tries.", error.what(), kMostTries));
  if (pause > (patience_ == Patience::long_waits ? kLongestWait : kLongestShortWait))
    throw NetworkError(fmt::format("{} It asks for a wait of {:.0f} s.", error.what(), pause.count()));
  observer_.note(fmt::format("{} Trying again in {:g} s.", error.what(), pause.count()));
  std::this_thread::sleep_for(pause);
}

}  // namespace lockstep::hub
