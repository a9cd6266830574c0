#pragma once

#include <optional>

#include "model/footprint.hpp"

namespace lockstep {

/// The memory that a run's models have on the device, one model at a time, and so which of them are streamed.
/// Streaming changes no bit, so it may follow from what is free. A batch size may change some, so it follows
/// only from a budget that was given.
class MemoryBudget {
 public:
  MemoryBudget() = default;
  /// `given` is --device-memory. With `compares`, what is kept of `baseline` stays beside each model.
  MemoryBudget(std::optional<std::int64_t> given, const ModelSource& baseline, const ModelOptions& options,
               bool compares);

  /// Whether the budget was given, and leaves this model too short a stretch at this batch size.
  bool is_tight_for(const ModelSource& source, const ModelOptions& options, std::int64_t windows) const;
  /// Refuses a budget that was given, and that this model cannot keep to.
  void check(const ModelSource& source, const ModelOptions& options) const;

  /// For ModelOptions::stretch.
  std::optional<std::int64_t> stretch(const ModelSource& source, const ModelOptions& options) const;
  /// Why a model that has a stretch is streamed.
  std::string explain(const ModelSource& source, const ModelOptions& options) const;

 private:
  Footprint footprint(const ModelSource& source, const ModelOptions& options) const;

  bool is_given_ = false;
  bool compares_ = false;
  std::int64_t total_ = 0;
  std::int64_t reserved_ = 0;  ///< For the baseline.
};

}  // namespace lockstep
