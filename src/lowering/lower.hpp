#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "lowering/box.hpp"
#include "lowering/operators.hpp"
#include "runtime/device.hpp"

namespace torch::jit {
struct Graph;
}

namespace lockstep {

namespace lowering {
/// A lowered graph that ended in a linear layer returns this in a box: the layer's inputs, and the layer.
using PendingHead = std::pair<Tensor, Head>;
}  // namespace lowering

/// Every refusal of a node starts with these words, also one that comes only when the graph is run.
inline constexpr std::string_view kExactRefusal = "Exact numerics cannot run ";

/// Rewrites a graph from load_graph() so that all its float arithmetic is that version of the exact one, and
/// packs the weights of its linear layers on the device. A node that is not known to be exact is an Error.
/// Other constants are left for place_graph(). Returns the operators that the graph calls.
///
/// Lower and run the graph in StandardFloatMode and with one LibTorch thread: conversions and comparisons
/// remain LibTorch's, and depend on the mode of the thread that does them.
std::shared_ptr<lowering::Operators> lower_to_exact(const std::shared_ptr<torch::jit::Graph>& graph,
                                                    const Device& device, int arithmetic, int threads,
                                                    std::shared_ptr<lowering::PrecisionWatch> watch);

}  // namespace lockstep
