#pragma once

#include "engine/score.hpp"
#include "engine/tally.hpp"

namespace lockstep {

/// One model's way over the windows, as far as it has come.
struct Pass {
  const Entrant& entrant;
  std::string stage;  ///< Its role, numbered where several have it. It names timings and messages.
  Tally tally;
  Scores scores;
  Windows pending;  ///< What is left to score.
};

/// What the ranks do together: keep one journal, share out batches, and hold each other to equal bits.
class Passes {
 public:
  struct Scorer {
    std::function<void(std::span<const Batch>)> prepare;  ///< As Model::prepare().
    std::function<Columns(const Windows&, const Batch&)> score;
    std::function<void(bool)> watch_precision;  ///< As that of Model.
  };

  /// Confirms that all ranks are set to the same work, and opens the journal.
  Passes(const Work& work, Runner& runner, const Job& job);

  /// A pass that has taken in what the journal holds.
  Pass resume(const Entrant& entrant, std::string stage);

  /// Scores the pass's pending windows, and proves that they repeat. Any rank may claim any window, unless
  /// `owners` has the one rank that can score each.
  void run(Pass& pass, const Scorer& scorer, const std::vector<std::uint64_t>& owners = {});

  /// Rank 0's numbers, on every rank.
  std::vector<std::uint64_t> told(const std::string& topic, const std::vector<std::uint64_t>& numbers);

  /// With no scores in it yet.
  Outcome outcome() && { return std::move(outcome_); }

 private:
  std::vector<WindowBatch> cut(Windows windows, std::int64_t batch_size) const;
  void journalling(const std::function<void()>& step);
  /// Scores them a stretch at a time, and hands over each as it is finished.
  void score_each(const Pass& pass, const Scorer& scorer, std::span<const WindowBatch> batches,
                  const std::function<void(ScoredBatch)>& take) const;
  void score_own(Pass& pass, const Scorer& scorer, const Windows& windows);
  void score_claims(Pass& pass, const Scorer& scorer);
  void keep(Pass& pass, JournalEntry entry);
  void prove_repeat(Pass& pass, const Scorer& scorer);

  const Work& work_;
  Runner& runner_;
  Team& team_;
  const Observer& observer_;
  std::int64_t claim_size_ = 0;
  Outcome outcome_;
  Progress progress_;
  std::size_t results_ = 0;  ///< Taken from other ranks.
};

}  // namespace lockstep
