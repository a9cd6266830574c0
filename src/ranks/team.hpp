#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "lockstep/error.hpp"
#include "lockstep/observer.hpp"
#include "ranks/lobby.hpp"

namespace lockstep {

/// The ranks of one job, and the messages between them. Rank 0 leads. Once any rank has failed, or has been
/// silent for `timeout`, every call on every rank throws. A team of one uses no network.
class Team {
 public:
  /// On rank 0, `observer` is told of each long wait.
  Team(Launch launch, std::chrono::seconds timeout, Observer observer);
  /// A team of one.
  Team() : Team({}, {}, {}) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  const Launch& launch() const { return launch_; }
  int rank() const { return launch_.rank; }
  int size() const { return launch_.size; }
  bool leads() const { return launch_.rank == 0; }

  /// Returns the leader's `value` on every rank.
  std::string broadcast(const std::string& key, std::string value);
  /// Returns each rank's `value` on the leader, and nothing on the others.
  std::vector<std::string> gather(const std::string& key, std::string value);
  /// Hands out 0, 1, 2 and so on, each to one rank. Returns the first of the next `count`.
  std::size_t claim(const std::string& counter, std::size_t count);

  /// A message that one rank takes. In a team of one there are none.
  void post(const std::string& key, std::string_view value);
  std::optional<std::string> poll(const std::string& key);
  /// `what` names the message or its sender in a notice.
  std::string await(const std::string& key, const std::string& what);

  /// Tells the others why this rank gives up.
  void fail(const Error& error) noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  /// Runs on `watcher_`: shows that this rank lives, and looks for one that has failed or is silent.
  void watch();
  const Store& store() const;
  void throw_any_failure();
  template <typename Look>
  std::string wait_for(Look look);
  void record(const Error& error);

  Launch launch_;
  std::chrono::seconds timeout_;
  Observer observer_;
  std::unique_ptr<Lobby> lobby_;
  std::optional<Store> store_;
  std::map<std::string, std::size_t> own_counters_;  ///< Of a team of one.

  std::mutex mutex_;
  std::condition_variable woken_;
  bool ending_ = false;
  std::optional<Error> failure_;
  std::atomic<bool> store_lost_ = false;
  std::thread watcher_;
};

}  // namespace lockstep
