#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/runner.hpp"
#include "eval/journal.hpp"
#include "ranks/team.hpp"

namespace lockstep {

/// Scores the plan of an evaluation so that no batch is lost. The ranks, of which there may be one, each
/// claim a batch of the next windows that the journal lacks. Rank 0 journals all results and puts them in
/// window order.
///
/// Native ranks have one batch size, and their journal lacks only whole batches, so each claim is a batch of
/// the plan. Exact ranks may differ, and a slow one then holds the others up by no more than its own batch.
class SharedScoring {
 public:
  /// `ranks` is what call_roster() gave. `work` and `folder` are the journal's.
  SharedScoring(Runner& runner, Team& team, const WindowPlan& plan, std::vector<RankRecord> ranks,
                const Properties& work, const fs::path& folder, const Observer& observer);

  /// As Runner::score(). Only rank 0 gets the losses.
  ScoredModel score(const ModelRun& model, const std::string& role, const std::string& name);

  /// The processes that scored batches in the journal, and that no rank is like now.
  const std::vector<RankRecord>& resumed_from() const { return resumed_from_; }
  /// How many windows each rank has scored in this run.
  const std::vector<std::int64_t>& windows_by_rank() const { return windows_by_rank_; }
  /// Call it once the report is written.
  void finish();

 private:
  /// One model, on this rank.
  struct Pass {
    Model model;
    std::string role;
    Tally tally;
  };
  using Windows = std::span<const std::uint64_t>;

  /// Takes in what the journal has, and returns the windows that it lacks.
  std::vector<std::uint64_t> resume(Pass& pass);
  void lead(Pass& pass, Windows pending);
  void follow(Pass& pass, Windows pending);
  /// Claims a batch and scores it, unless none is left.
  std::optional<JournalEntry> take_turn(const Pass& pass, Windows pending);
  /// Every rank scores the same windows again, so this also holds the ranks and the journal to each other.
  void prove_repeat(Pass& pass);

  Runner& runner_;
  Team& team_;
  const WindowPlan& plan_;
  std::vector<RankRecord> ranks_;
  const Observer& observer_;
  std::vector<WindowBatch> repeated_;
  std::unique_ptr<Journal> journal_;  ///< On rank 0.
  std::vector<RankRecord> resumed_from_;
  std::vector<std::int64_t> windows_by_rank_;
};

}  // namespace lockstep
