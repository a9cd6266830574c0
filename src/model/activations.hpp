#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/options.hpp"
#include "model/blueprint.hpp"
#include "weights/quantized/quantized.hpp"

namespace lockstep {

/// The activations that a checkpoint quantizes, placed in its blueprint. Each list has an entry for each
/// layer.
struct ActivationPlan {
  /// By the blueprint's name for a linear layer's weights. The head's list has one entry.
  std::map<std::string, std::vector<Quantizer>> inputs;
  std::vector<Quantizer> keys;  ///< Empty, like `values`, unless the cache is quantized.
  std::vector<Quantizer> values;
  std::string obstacle;  ///< Why they cannot be emulated, or empty.

  std::string stored_digest;  ///< The weights digest without any of this.
  Activations mode = Activations::ignore;

  /// The model's weights digest, which says what is done with its activations.
  std::string digest() const;
};

/// `digest` is that of the blueprint, which was made of `weights`.
ActivationPlan plan_activations(const QuantizedActivations& activations, const Weights& weights,
                                const Blueprint& blueprint, const std::string& digest);

}  // namespace lockstep
