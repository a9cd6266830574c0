#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "api/timings.hpp"
#include "eval/scoring.hpp"
#include "lockstep/options.hpp"
#include "model/model.hpp"

namespace lockstep {

/// One model after scoring.
struct ScoredModel {
  Scores scores;
  std::vector<std::string> adaptations;
};

/// A model and the type that it is to compute in.
struct ModelRun {
  const ModelSource& source;
  Dtype dtype;
};

/// The stages that every command which scores a model goes through, and the record of their proofs.
class Runner {
 public:
  /// Makes the process deterministic, opens the device, and proves both.
  Runner(ExecutionOptions options, int threads, std::int64_t seed, const Observer& observer,
         int local_rank = 0);

  /// Chooses the one batch size for all of `models`, and refuses a plan that does not fit one of them.
  void fit(const WindowPlan& plan, const std::vector<ModelRun>& models);

  /// Loads a model, scores it, proves that it repeats itself, and frees it. Call fit() first.
  /// `role` names the stages and the proof, and `name` the model in messages.
  ScoredModel score(const ModelRun& model, const WindowPlan& plan, std::span<const WindowBatch> batches,
                    const std::string& role, const std::string& name);

  /// Loads a model for a caller that feeds it batches itself. Call fit() first.
  Model load(const ModelRun& model, std::optional<Tap> tap = std::nullopt) const;
  /// Records such a caller's proof that the model repeats itself.
  void admit_repeat(Proof proof, const std::string& role);

  const Device& device() const { return model_options_.device; }
  std::int64_t batch_size() const { return model_options_.batch_size; }
  const DeterminismRecord& determinism() const { return determinism_; }
  RunContext context() const;
  Timings& timings() { return timings_; }

 private:
  bool is_exact() const { return options_.numerics == Numerics::exact; }
  ModelOptions options_for(const ModelRun& model) const;
  /// Returns the proof of full precision, which must then fail.
  Proof switch_tf32_on();
  /// Records a proof. One that failed ends the run, or lowers the level to `level`.
  void admit(const Proof& proof, const std::string& level);

  ExecutionOptions options_;
  const Observer& observer_;
  Timings timings_;
  ModelOptions model_options_;
  DeterminismRecord determinism_;
  std::string exact_path_;
};

}  // namespace lockstep
