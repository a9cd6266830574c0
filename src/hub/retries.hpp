#pragma once

#include "hub/http.hpp"
#include "lockstep/observer.hpp"

namespace lockstep::hub {

/// Whether to sit out a long wait that the server asks for. That is not worth it for a file that is cached.
enum class Patience { long_waits, short_waits };

/// The waits between the tries of one request.
class Retries {
 public:
  explicit Retries(const Observer& observer, Patience patience = Patience::long_waits)
      : observer_(observer), patience_(patience) {}

  /// Says what failed and sleeps until the next try, or gives up with a NetworkError.
  void wait(const PassingError& error);
  /// A try that brought new bytes starts the count again.
  void reset() { failures_ = 0; }

 private:
  const Observer& observer_;
  Patience patience_;
  int failures_ = 0;
};

}  // namespace lockstep::hub
