#pragma once

#include <string>
#include <vector>

#include "data/plan.hpp"
#include "engine/budget.hpp"
#include "engine/timings.hpp"
#include "lockstep/options.hpp"
#include "model/model.hpp"
#include "report/report.hpp"

namespace lockstep {

/// A model and the type that it is to compute in.
struct ModelRun {
  const ModelSource& source;
  Dtype dtype;
};

/// What is known of a model before it is scored. `own_dtype` is one that was asked for it alone.
ModelRecord describe_model(const ModelSource& source, std::optional<Dtype> own_dtype);

/// Adds proofs that a model repeats itself. One that failed lowers the level.
void record_repeats(const std::vector<Proof>& proofs, DeterminismRecord& record);

/// This process's device, made deterministic and proved so, and the models that are loaded on to it.
class Runner {
 public:
  /// Makes the process deterministic, opens the device, and proves both.
  Runner(ExecutionOptions options, int threads, std::int64_t seed, const Observer& observer,
         int local_rank = 0);

  /// Chooses the one batch size and version of the arithmetic for all of `models`, and refuses a plan that
  /// does not fit one of them. `compares` is as in a Work.
  void fit(const WindowPlan& plan, const std::vector<ModelRun>& models, bool compares = false);

  /// After fit(), gives a notice if another version would be much faster.
  void suggest_arithmetic(const ModelRun& model, const Observer& observer) const;

  /// A trace's guard then draws its cuts from this, and not from the run's seed.
  void set_guard_seed(std::int64_t seed) { model_options_.guard_seed = seed; }

  /// Call fit() first. A model with a tap is never streamed.
  Model load(const ModelRun& model, std::optional<Tap> tap = std::nullopt) const;
  SplitModel load_split(const ModelRun& model) const { return {model.source, placed_options(model)}; }
  /// How many batches to name at a time to that model's prepare().
  std::int64_t stretch(const ModelRun& model) const {
    return budget_.stretch(model.source, options_for(model)).value_or(1);
  }

  /// A proof that failed ends the run, or gives a notice that the level is now `level`.
  void require(const Proof& proof, const std::string& level) const;
  /// Of the set-up.
  const DeterminismRecord& determinism() const { return determinism_; }

  bool is_exact() const { return options_.numerics == Numerics::exact; }
  const Device& device() const { return model_options_.device; }
  std::int64_t batch_size() const { return model_options_.batch_size; }
  RunContext context() const;
  Timings& timings() { return timings_; }

 private:
  void choose_arithmetic(const std::vector<ModelRun>& models);
  ModelOptions options_for(const ModelRun& model) const;
  /// With its stretch, of which it gives notice.
  ModelOptions placed_options(const ModelRun& model) const;
  /// Returns the proof of full precision, which must then fail.
  Proof switch_tf32_on();
  /// Records a proof of the set-up.
  void admit(const Proof& proof);

  ExecutionOptions options_;
  const Observer& observer_;
  Timings timings_;
  ModelOptions model_options_;
  MemoryBudget budget_;
  DeterminismRecord determinism_;
  std::string exact_path_;
};

}  // namespace lockstep
