#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnose/diagnosis.hpp"
#include "lockstep/observer.hpp"
#include "lockstep/options.hpp"

/// The commands that say why devices disagree. See docs/diagnosing.md.
namespace lockstep::diagnose {

/// This machine's devices, settings, variables, libm and exact kernels.
Diagnosis examine_machine(const Observer& observer);

/// What differs between two reports' runs, the likeliest cause of drift first.
Diagnosis rank_causes(const fs::path& first, const fs::path& second);

/// What a second run changes. All else is as in the first.
struct Changes {
  std::optional<std::string> model;
  std::optional<std::string> device;
  std::optional<Numerics> numerics;
  std::optional<std::int64_t> arithmetic;
  std::optional<Dtype> dtype;
  std::optional<std::int64_t> batch_size;
  std::optional<std::int64_t> threads;

  bool any() const { return model || device || numerics || arithmetic || dtype || batch_size || threads; }
};

struct BisectOptions {
  std::vector<std::string> subjects;  ///< A model, or two recordings.
  /// The window is one of a report's, or of a corpus cut as `evaluate` cuts it.
  std::optional<fs::path> report;
  DataOptions data;
  std::optional<std::int64_t> seq_len;
  std::optional<std::int64_t> window;
  std::optional<Rounding> rounding;
  ExecutionOptions execution;
  /// Whether the user chose these in `execution`. With a report, what is not chosen is the report's.
  bool chose_numerics = false;
  bool chose_dtype = false;
  bool chose_activations = false;
  Changes against;
  std::optional<fs::path> record;
};

/// Finds the first operator at which two runs part, or records one run.
Diagnosis bisect(const BisectOptions& options, const Observer& observer);

struct ProbeOptions {
  fs::path out;
  bool quick = false;
  ExecutionOptions execution;
};

/// Runs each operator ten times, and stores the results.
Diagnosis probe(const ProbeOptions& options, const Observer& observer);

/// Sets each pair of probe's folders against each other.
Diagnosis compare_probes(const std::vector<fs::path>& folders);

struct BatchStudyOptions {
  std::string model;
  fs::path tokenizer;
  std::string prompt = "The same sum, added in another order,";
  std::string longer =
      "A surveyor measures each side of the field twice, walks home, and finds that the two totals differ in "
      "their last digit.";
  ExecutionOptions execution;
};

/// A prompt's logits alone, against those beside a longer prompt.
Diagnosis study_batch(const BatchStudyOptions& options, const Observer& observer);

struct CostStudyOptions {
  std::string model;
  std::optional<std::int64_t> seq_len;
  std::optional<std::int64_t> repeats;
  ExecutionOptions execution;
};

/// The latency of a forward pass and of a convolution, with and without determinism.
Diagnosis study_cost(const CostStudyOptions& options, const Observer& observer);

struct SumOrderOptions {
  std::vector<std::int64_t> counts;  ///< The values of N.
  std::string source = "gaussian";   ///< Or "uniform", or a .npy file with a vector in each row.
  std::optional<std::int64_t> length;
  std::optional<std::int64_t> orders;
  std::optional<std::int64_t> seed;
  fs::path plot = "runs/sum-order.svg";
};

/// How much a sum of N vectors depends on its order, in each type.
Diagnosis study_sum_order(const SumOrderOptions& options);

}  // namespace lockstep::diagnose
