#pragma once

#include <string>
#include <vector>

#include "engine/batches.hpp"
#include "report/report.hpp"

namespace lockstep {

/// Puts one model's batches, which come in any order, into window order. The first decides the columns.
class Tally {
 public:
  /// `name` names the model in messages.
  Tally(const WindowPlan& plan, std::string name);

  /// Fails the run if a value is not finite, or the batch is not of this plan. A window that is there already
  /// keeps its values.
  void add(const ScoredBatch& batch);
  /// The windows that have no values yet, in order.
  Windows pending() const;

  /// Holds if the windows that were scored again have the same bits.
  Proof prove_repeat(const ScoredBatch& again) const;

  /// Over all scored tokens.
  Columns take() { return std::move(columns_); }

 private:
  void require_fit(const ScoredBatch& batch) const;

  const WindowPlan& plan_;
  std::string name_;
  std::vector<std::int64_t> starts_;  ///< Of each window's values, and then where the last ends.
  std::vector<bool> done_;
  Columns columns_;
};

}  // namespace lockstep
