#include "exact/cpu/pool.hpp"

#include <chrono>

#include "exact/float_mode.hpp"

namespace lockstep::exact::cpu {
namespace {

/// Longer than the last task of a call and the gap before the next. On a virtual machine, waking the threads
/// can take as long as a call.
constexpr std::chrono::milliseconds kSpin(2);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

template <typename Condition>
void Pool::await(std::condition_variable& sleepers, Condition ready) {
  const auto deadline = std::chrono::steady_clock::now() + kSpin;
  do {
    for (int i = 0; i < 64; ++i, relax()) {
      if (ready()) return;
    }
    std::this_thread::yield();  // Where cores are short, a thread with work goes first.
  } while (std::chrono::steady_clock::now() < deadline);
  std::unique_lock lock(mutex_);
  sleepers.wait(lock, ready);
}

void Pool::wake(std::condition_variable& sleepers) {
  // Without the lock, a thread that has just found nothing ready could go to sleep after the notice.
  const std::lock_guard lock(mutex_);
  sleepers.notify_all();
}

Pool::Pool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] {
        const StandardFloatMode mode;
        while (!stopping_) {
          const std::uint64_t seen = calls_;
          work(thread);
          await(posted_, [&] { return calls_ != seen || stopping_; });
        }
      });
    }
  } catch (...) {
    stop();
    throw;
  }
}

void Pool::stop() {
  stopping_ = true;
  wake(posted_);
  for (std::thread& helper : helpers_) helper.join();
}

void Pool::run(std::int64_t count, const Task& task) {
  const StandardFloatMode mode;
  if (count == 1) return task(0, 0);
  task_ = &task;
  unfinished_ = count;
  for (int thread = 0; thread < threads(); ++thread) {
    const std::int64_t end = count * (thread + 1) / threads();
    shares_[thread].end = end;
    shares_[thread].unclaimed = end - count * thread / threads();
  }
  ++calls_;
  wake(posted_);
  work(0);
  await(finished_, [this] { return unfinished_ == 0; });
}

void Pool::work(int thread) {
  std::int64_t done = 0;
  for (int turn = 0; turn < threads(); ++turn) {
    Share& share = shares_[(thread + turn) % threads()];
    // If `left` is from an earlier call and still matches, it names a task of this call just as well.
    for (std::int64_t left = share.unclaimed; left > 0; left = share.unclaimed) {
      if (!share.unclaimed.compare_exchange_weak(left, left - 1)) continue;
      (*task_)(share.end - left, thread);
      ++done;
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0 && thread != 0) wake(finished_);
}

}  // namespace lockstep::exact::cpu
