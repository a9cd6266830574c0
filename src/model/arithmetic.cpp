#include "model/arithmetic.hpp"

#include <algorithm>
#include <map>

#include "core/error.hpp"
#include "exact/arithmetic/rules.hpp"

namespace lockstep {
namespace {

/// The time of one of attention's multiplications in each version, where a linear layer's takes 1.
struct AttentionCost {
  double floats;
  double digits;
};

/// Packing the heads, and the masked half of the last block, cost version 2 as much as this many more keys.
constexpr double kOverheadKeys = 1300;

constexpr double kMuchFaster = 1.2;

std::int64_t inputs_of(const Blueprint& blueprint, const Weight& matrix) {
  return blueprint.inputs_first ? matrix.rows() : matrix.width();
}

std::vector<Weight> layer_matrices(const Blueprint& blueprint) {
  std::vector<Weight> matrices;
  for (const auto& [name, layers] : blueprint.layer_weights)
    std::ranges::copy_if(layers, std::back_inserter(matrices),
                         [](const Weight& weight) { return weight.shape().size() == 2; });
  return matrices;
}

std::int64_t most_inputs(const Blueprint& blueprint) {
  std::int64_t most = blueprint.weights.at("head").width();
  for (const Weight& matrix : layer_matrices(blueprint)) most = std::max(most, inputs_of(blueprint, matrix));
  return most;
}

}  // namespace

int least_arithmetic(const ModelSource& model) {
  return model.blueprint && most_inputs(*model.blueprint) > exact::kMaxNarrowWidth ? 2 : 1;
}

void require_arithmetic(const ModelSource& model, int version) {
  if (!model.blueprint || version >= least_arithmetic(model)) return;
  throw bad_input(
      "{} has a linear layer of {} inputs, and version {} of the arithmetic takes at most {}. Use "
      "--arithmetic {}.",
      model.id, most_inputs(*model.blueprint), version, exact::kMaxNarrowWidth, least_arithmetic(model));
}

bool gains_by_version_2(const ModelSource& model, std::int64_t seq_len, const std::string& path) {
  // Fitted to bench_kernels on an H100. A path that is not listed has no such measurement.
  static const std::map<std::string, AttentionCost> costs = {{"wgmma", {9, 1.5}}, {"mma", {4.5, 1.1}}};
  if (!model.blueprint || !costs.contains(path)) return false;
  const Blueprint& blueprint = *model.blueprint;
  const auto size = [](const Weight& matrix) { return static_cast<double>(matrix.rows() * matrix.width()); };
  double linear = size(blueprint.weights.at("head"));
  for (const Weight& matrix : layer_matrices(blueprint)) linear += size(matrix);
  // A token's two products each meet half of the window, in every channel of every head.
  double channels = 0;
  for (const Weight& out : blueprint.layer_weights.at("out_weight"))
    channels += static_cast<double>(inputs_of(blueprint, out));
  const AttentionCost cost = costs.at(path);
  const auto keys = static_cast<double>(seq_len);
  return linear + cost.floats * channels * keys >=
         kMuchFaster * (linear + cost.digits * channels * (keys + kOverheadKeys));
}

}  // namespace lockstep
