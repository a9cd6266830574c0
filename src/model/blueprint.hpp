#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "core/json.hpp"
#include "weights/checkpoint.hpp"

namespace lockstep {

/// All that a built-in architecture needs to become a TorchScript module: the attributes that its source,
/// src/model/ARCHITECTURE.torchscript, reads from `self`. Their names enter the weights digest.
struct Blueprint {
  using Setting = std::variant<bool, std::int64_t, double, std::string, std::vector<double>>;

  std::string architecture;
  std::vector<std::string> parts;  ///< Other sources there, whose methods it calls.
  std::map<std::string, Setting> settings;
  Weights weights;
  std::map<std::string, std::vector<Weight>> layer_weights;
  std::int64_t vocab_size = 0;
  std::int64_t max_positions = 0;
  std::string limit;          ///< What sets max_positions, unless it is the model's positions.
  bool inputs_first = false;  ///< Whether its layers' matrices are [inputs, outputs], as GPT-2's are.
};

/// Replaces each weight with what `change` makes of it. Those that were one stay one.
void change_weights(Blueprint& blueprint, const std::function<Weight(const Weight&)>& change);

/// The bits that its weights are stored in, on average. A tied one counts once.
double bits_per_weight(const Blueprint& blueprint);

/// SHA-256 over the settings and the weights. How the files name, order or shard them does not matter.
std::string blueprint_digest(const Blueprint& blueprint, int threads);

/// The built-in architectures. Each reads transformers' config.json, and refuses what it does not implement.
using Architecture = Blueprint (*)(const Field& config, Checkpoint& checkpoint);
Blueprint gpt2_blueprint(const Field& config, Checkpoint& checkpoint);
Blueprint llama_blueprint(const Field& config, Checkpoint& checkpoint);
Blueprint neox_blueprint(const Field& config, Checkpoint& checkpoint);

}  // namespace lockstep
