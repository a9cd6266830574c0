#pragma once

#include <optional>

#include "weights/weight.hpp"

namespace lockstep {

/// What LoRA learns for one matrix of `outputs` by `inputs`.
struct Lora {
  Weight a;  ///< [rank, inputs]
  Weight b;  ///< [outputs, rank]
  float scale = 1;
  std::optional<Weight> magnitude;  ///< DoRA's length for each output.
  bool inputs_first = false;        ///< Whether the matrix is stored as [inputs, outputs].
};

/// base + scale · B · A, in the order of operations that docs/adapters.md defines. The shapes must fit.
Weight adapted(const Weight& base, const Lora& lora);

}  // namespace lockstep
