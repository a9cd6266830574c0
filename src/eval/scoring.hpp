#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "data/plan.hpp"
#include "eval/batches.hpp"
#include "eval/scored_batch.hpp"
#include "lockstep/observer.hpp"
#include "model/scorer.hpp"
#include "report/report.hpp"

namespace lockstep {

/// One model's losses on a plan.
struct Scores {
  std::vector<float> losses;       ///< Of the scored tokens, in window order.
  std::vector<std::uint64_t> fed;  ///< For each window, as in ScoredBatch.
};

/// A hash of a window's tokens, which is the same on every machine.
std::uint64_t fed_hash(std::span<const std::int32_t> tokens);

/// Runs the model once. The losses may or may not be finite.
ScoredBatch score_batch(const Scorer& score, const WindowPlan& plan, const WindowBatch& batch);
/// The same for each batch in turn.
ScoredBatch score_batches(const Scorer& score, const WindowPlan& plan, std::span<const WindowBatch> batches);

/// One batch, as the losses of each window.
std::vector<std::vector<float>> batch_losses(const Scorer& score, const WindowPlan& plan,
                                             const WindowBatch& batch);

/// Puts batches that come in any order into window order.
class Tally {
 public:
  /// `name` names the model in messages.
  Tally(const WindowPlan& plan, std::string name);

  /// Fails the run if a loss is not finite, or the batch is not of this plan.
  void add(const ScoredBatch& batch);
  /// The windows that have no losses yet, in order.
  std::vector<std::uint64_t> pending() const;
  bool is_complete() const { return progress_.done == progress_.total; }
  /// From now on add() tells the observer how much of the rest is done.
  void report_to(const Observer& observer);

  /// Holds if the windows that were scored again have the same bits.
  Proof prove_repeat(const ScoredBatch& again) const;

  Scores take() { return std::move(scores_); }

 private:
  void require_fit(const ScoredBatch& batch) const;

  const WindowPlan& plan_;
  std::string name_;
  std::vector<std::int64_t> starts_;  ///< Of each window's losses, and then where the last ends.
  std::vector<bool> done_;
  Scores scores_;
  Progress progress_;
  const Observer* observer_ = nullptr;
};

/// The batches that are scored a second time for the proof: the first and the last.
std::vector<WindowBatch> repeated_batches(std::span<const WindowBatch> batches);

/// The share of windows that two models were fed alike.
double match_fraction(const Scores& baseline, const Scores& subject);

/// SHA-256 of the scored losses, as little-endian float32 in window order.
std::string losses_digest(const Scores& scores);

}  // namespace lockstep
