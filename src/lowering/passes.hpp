#pragma once

#include <memory>
#include <optional>

#include "lowering/kernel_node.hpp"
#include "lowering/operators.hpp"

/// The steps of lower_to_exact(), in their order.
namespace lockstep::lowering {

using SharedOperators = std::shared_ptr<Operators>;

/// Unrolls loops and settles branches that depend on constants alone, so that each weight is a constant
/// beside its use. It never computes with a tensor's values, as LibTorch's constant propagation would.
void fold_constants(jit::Graph& graph);

/// Moves the norm and the rotation of queries and keys into attention, whose first two inputs may then be
/// PendingHeads in a box. Nothing in the graph may be changed in place.
void fuse_head_steps(const std::shared_ptr<jit::Graph>& graph);

/// Lowers each product with a weight matrix, which `threads` decode. With `fuse`, the steps before and after
/// a product join its kernels; that moves them, so nothing in the graph may be changed in place.
void lower_linear_layers(jit::Graph& graph, const SharedOperators& operators, bool fuse, int threads);

/// The kernel that does the work of one node, from the same inputs, if we have one.
std::optional<Kernel> kernel_for(const jit::Node* node, const SharedOperators& operators);

/// The function of a node that applies one to each element, if its settings are constants.
std::optional<exact::Unary> unary_of(const jit::Node* node);

/// Whether a node is aten::layer_norm or aten::rms_norm, along the last dimension alone.
bool is_row_norm(const jit::Node* node);

/// The norm of a node that is aten::layer_norm or aten::rms_norm, given the node's inputs.
NormStep norm_of(c10::Symbol kind, Inputs inputs);

}  // namespace lockstep::lowering
