#include "ranks/team.hpp"

#include <algorithm>
#include <stdexcept>

#include "core/error.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

constexpr auto kBeatInterval = 200ms;
constexpr int kJoinFactor = 4;  ///< Machines start at different times.
constexpr auto kLongestFarewell = 2s;

std::string beat_key(int rank) { return fmt::format("beats/{}", rank); }

Error silence(int rank, bool joined, std::chrono::seconds limit) {
  if (joined) {
    return run_failed(
        "Rank {} has been silent for {} s: it died, or its network did. Run the same command again to "
        "resume.",
        rank, limit.count());
  }
  return run_failed("Rank {} did not join within {} s. Start every rank, or unset WORLD_SIZE to run alone.",
                    rank, limit.count());
}

}  // namespace

Team::Team(Launch launch, std::chrono::seconds timeout, Observer observer)
    : launch_(std::move(launch)), timeout_(timeout), observer_(std::move(observer)) {
  if (size() == 1) return;
  const std::chrono::seconds patience = kJoinFactor * timeout;
  lobby_ = std::make_unique<Lobby>(launch_, Store(launch_, patience, timeout));
  store_ = lobby_->enter(patience);
  if (!store_) throw silence(0, false, patience);
  store().add(beat_key(rank()), 1);
  watcher_ = std::thread(&Team::watch, this);
}

Team::~Team() {
  if (size() == 1) return;
  {
    const std::scoped_lock lock(mutex_);
    ending_ = true;
  }
  woken_.notify_one();
  watcher_.join();
  if (store_lost_) return;
  try {
    // The store may end with rank 0, and the others have yet to read its last word.
    const Clock::time_point end = Clock::now() + kLongestFarewell;
    for (std::int64_t left = store().add("left", 1); leads() && left < size() && Clock::now() < end;
         left = store().add("left", 0)) {
      lobby_->welcome();
      std::this_thread::sleep_for(10ms);
    }
  } catch (const Error&) {
    return;
  }
}

const Store& Team::store() const {
  if (!store_) throw std::logic_error("A team of one has no store.");
  return *store_;
}

void Team::watch() {
  struct Pulse {
    std::int64_t beats = 0;
    Clock::time_point heard = Clock::now();
  };
  std::map<int, Pulse> watched;
  for (int other = 0; other < size(); ++other) {
    if (leads() != (other == 0)) watched[other];
  }
  const auto rest = [&] {
    std::unique_lock lock(mutex_);
    return !woken_.wait_for(lock, kBeatInterval, [&] { return ending_; });
  };
  try {
    do {
      lobby_->welcome();
      store().add(beat_key(rank()), 1);
      if (const auto failure = store().find("failure"))
        return record(
            Error(failure->starts_with('2') ? Status::bad_input : Status::run_failed, failure->substr(1)));
      for (auto& [other, pulse] : watched) {
        if (const std::int64_t beats = store().add(beat_key(other), 0); beats != pulse.beats) pulse = {beats};
        const std::chrono::seconds limit = pulse.beats > 0 ? timeout_ : kJoinFactor * timeout_;
        if (Clock::now() - pulse.heard <= limit) continue;
        // Told at once, since the main thread may be in a long batch, and this rank's pulse stops here.
        const Error error = silence(other, pulse.beats > 0, limit);
        fail(error);
        return record(error);
      }
    } while (rest());
  } catch (const Error& error) {
    store_lost_ = true;
    record(error);
  }
}

void Team::record(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (!failure_) failure_ = error;
}

void Team::throw_any_failure() {
  const std::scoped_lock lock(mutex_);
  if (failure_) throw Error(*failure_);
}

template <typename Look>
std::string Team::wait_for(Look look) {
  for (std::chrono::milliseconds pause = 1ms;; pause = std::min(2 * pause, 50ms)) {
    throw_any_failure();
    if (std::optional<std::string> value = look()) return std::move(*value);
    std::this_thread::sleep_for(pause);
  }
}

std::string Team::broadcast(const std::string& key, std::string value) {
  if (!leads()) return wait_for([&] { return store().find(key); });
  if (size() > 1) post(key, value);
  return value;
}

std::vector<std::string> Team::gather(const std::string& key, std::string value) {
  if (!leads()) {
    post(fmt::format("{}/{}", key, rank()), value);
    return {};
  }
  std::vector<std::string> values = {std::move(value)};
  for (int other = 1; other < size(); ++other)
    values.push_back(await(fmt::format("{}/{}", key, other), fmt::format("rank {}", other)));
  return values;
}

std::size_t Team::claim(const std::string& counter, std::size_t count) {
  if (size() == 1) return (own_counters_[counter] += count) - count;
  throw_any_failure();
  return store().add(counter, static_cast<std::int64_t>(count)) - count;
}

void Team::post(const std::string& key, std::string_view value) {
  throw_any_failure();
  store().set(key, value);
}

std::optional<std::string> Team::poll(const std::string& key) {
  return size() == 1 ? std::nullopt : store().take(key);
}

std::string Team::await(const std::string& key, const std::string& what) {
  // A rank that is stuck on its disk or its device still has a pulse.
  const Clock::time_point start = Clock::now();
  std::chrono::seconds next_notice = 2 * timeout_;
  return wait_for([&] {
    if (Clock::now() - start > next_notice) {
      observer_.note(fmt::format("Still waiting for {} after {} s.", what, next_notice.count()));
      next_notice *= 2;
    }
    return store().take(key);
  });
}

void Team::fail(const Error& error) noexcept {
  if (size() == 1 || store_lost_) return;
  try {
    if (store().add("failures", 1) > 1) return;
    store().set("failure", fmt::format("{}Rank {} ended the job: {}", static_cast<int>(error.status()),
                                       rank(), error.what()));
  } catch (const std::exception&) {
    store_lost_ = true;  // The others find that out for themselves.
  }
}

}  // namespace lockstep
