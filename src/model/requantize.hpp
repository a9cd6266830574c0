#pragma once

#include <ATen/core/Tensor.h>

#include "model/activations.hpp"

namespace torch::jit {
struct Graph;
}

namespace lockstep {

/// `x` quantized along its last dimension and turned back into its own type, by the steps in
/// docs/arithmetic.md.
at::Tensor requantize(const at::Tensor& x, const Quantizer& quantizer);

/// Has a built-in model's graph do that to each stream in `plan`. Its calls must have been inlined, and its
/// attributes not yet, since they show which weights a linear layer has.
void insert_requantizing(torch::jit::Graph& graph, const ActivationPlan& plan);

}  // namespace lockstep
