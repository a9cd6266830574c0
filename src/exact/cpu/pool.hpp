#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace lockstep::exact::cpu {

/// Threads that outlive a call, since a model makes hundreds of short ones. Between calls they spin briefly
/// and then sleep.
class Pool {
 public:
  /// It must not throw. `thread` is below threads(), and no two tasks that run at once have the same.
  using Task = std::function<void(std::int64_t index, int thread)>;

  /// The caller of run() counts as one of the threads.
  explicit Pool(int threads);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { stop(); }

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Runs `task` in the standard float mode for each index below `count`. Each thread starts on a run of
  /// indices of its own, so that it tends to find its data in its cache, and then helps with the others'. The
  /// call waits for tasks and not for threads, so a thread that is slow to wake holds nothing up.
  void run(std::int64_t count, const Task& task);

 private:
  void work(int thread);
  void stop();
  void wake(std::condition_variable& sleepers);
  template <typename Condition>
  void await(std::condition_variable& sleepers, Condition ready);

  /// One thread's run of indices. A helper reads its end, and the task, only while it holds an index, when
  /// they cannot change.
  struct alignas(64) Share {
    std::atomic<std::int64_t> unclaimed = 0;
    std::int64_t end = 0;
  };

  const Task* task_ = nullptr;
  std::vector<Share> shares_;
  alignas(64) std::atomic<std::uint64_t> calls_ = 0;
  alignas(64) std::atomic<std::int64_t> unfinished_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::vector<std::thread> helpers_;
};

}  // namespace lockstep::exact::cpu
