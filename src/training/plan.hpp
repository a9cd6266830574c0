#pragma once

#include "core/names.hpp"
#include "training/study.hpp"

namespace lockstep::training {

/// What a published experiment sets, beside a momentum of 0.9.
struct Recipe {
  std::int64_t epochs;
  double learning_rate;
  double weight_decay;
  bool nesterov;
  bool anneals;   ///< By a cosine, over all the epochs.
  bool augments;  ///< By shifts and flips.
};

/// For each Architecture.
inline constexpr std::array<Recipe, 2> kRecipes = {
    {{10, 0.1, 5e-4, true, false, false}, {200, 0.01, 0.015, false, true, true}}};

/// What runs from one seed differ in.
struct Condition {
  std::optional<Rounding> rounding;
  std::int64_t rings = 1;
  bool deterministic = true;
  std::int64_t repeat = 1;

  std::string rounding_name() const { return rounding ? name_of(*rounding) : "none"; }
};

/// The options, checked and with their defaults.
struct Plan {
  Architecture model = Architecture::resnet18;
  Recipe recipe{};
  std::int64_t batch_size = 0;
  std::int64_t workers = 0;
  Dtype dtype = Dtype::float32;
  std::vector<Condition> conditions;  ///< The others are compared with the first.
  std::vector<std::int64_t> seeds;
};

/// What is known of a run after one epoch.
struct Epoch {
  double accuracy = 0;  ///< On the test images. It is NaN if the run has diverged.
  double loss = 0;      ///< The mean over the epoch's steps.
  double seconds = 0;   ///< Of training, without the test.
  /// From the weights of the first condition with the same seed, as a share of their length. That condition's
  /// own runs are set against the first seed's, and have NaN for the epochs that it had left behind.
  double distance = 0;
};

struct Run {
  std::vector<Epoch> epochs;
  std::string weights_digest;  ///< After the last of them.
  std::string file;            ///< Its state, within the folder of results.
};

/// By condition, and then by seed.
using Runs = std::vector<std::vector<Run>>;

}  // namespace lockstep::training
