#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace lockstep {

/// How a checkpoint asks its engine to round one stream of activations. docs/arithmetic.md has the steps.
struct Quantizer {
  /// The values that an activation may take once it is divided by its scale.
  enum class Grid { none, int4, int8, e2m1, e4m3 };
  enum class Scaling {
    fixed,         ///< `scale` itself.
    largest,       ///< Takes a group's largest magnitude to the end of the grid.
    power_of_two,  ///< The same, as a power of two: MXFP4 and MXFP8.
    e4m3_over,     ///< The same, as an E4M3 number divided by `scale`: NVFP4 in compressed-tensors.
    e4m3_times,    ///< The same, as an E4M3 number times `scale`: NVFP4 in ModelOpt.
  };

  Grid grid = Grid::none;
  Scaling scaling = Scaling::fixed;
  std::int64_t group = 0;  ///< The neighbours that share a scale, or 0 for all of a token's values.
  float scale = 1;

  bool operator==(const Quantizer&) const = default;
};

/// What a checkpoint quantizes besides its weights.
struct QuantizedActivations {
  /// By the name of a linear layer's weight.
  std::map<std::string, Quantizer> inputs;
  /// By the name of the tensor that holds the scale.
  std::map<std::string, Quantizer> keys;
  std::map<std::string, Quantizer> values;
  /// Why it cannot be emulated, as a sentence. The rest is whole only if this is empty.
  std::string obstacle;
};

}  // namespace lockstep
