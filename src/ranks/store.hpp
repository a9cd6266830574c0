#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ranks/launch.hpp"

namespace c10d {
class TCPStore;
}

namespace lockstep {

/// Our keys in c10d's TCPStore. No call waits for a key, and each fails the run if the store does
/// not answer within `timeout`. Any thread may call it.
class Store {
 public:
  Store(const Launch& launch, std::chrono::seconds join_timeout, std::chrono::seconds timeout);

  /// The keys that start with `name` and a slash, over the same connection.
  Store part(const std::string& name) const;

  /// A value of 4 MiB or more is set only once, since it is stored in pieces.
  void set(const std::string& key, std::string_view value) const;
  std::optional<std::string> find(const std::string& key) const;
  /// Also frees the value.
  std::optional<std::string> take(const std::string& key) const;
  /// Counters are keys of their own kind, and start at 0. Returns the new value.
  std::int64_t add(const std::string& key, std::int64_t amount) const;

 private:
  std::optional<std::string> fetch(const std::string& key, bool remove) const;

  std::string lost_;  ///< The message for a call that fails.
  std::chrono::seconds timeout_;
  std::shared_ptr<c10d::TCPStore> store_;
  std::string prefix_ = "lockstep/";
};

}  // namespace lockstep
