#include "lowering/precision.hpp"

#include <fmt/format.h>

#include "lowering/deferred.hpp"

namespace lockstep::lowering {
namespace {

/// Float16's rounding, relative to the terms of a sum.
constexpr double kCoarse = 0x1p-11;

}  // namespace

void PrecisionWatch::name(const at::Tensor& weights, std::string name) {
  names_[std::get<0>(key_of(weights))] = std::move(name);
}

std::string PrecisionWatch::name_of(const at::Tensor& weights, std::size_t place) const {
  const auto found = weights.defined() ? names_.find(std::get<0>(key_of(weights))) : names_.end();
  return found != names_.end() ? found->second : fmt::format("linear layer {}", place);
}

void PrecisionWatch::see(const std::string& layer, const at::Tensor& inputs, const at::Tensor& weights,
                         const at::Tensor& product) {
  seen_.insert(layer);
  const at::Tensor x = inputs.cpu().to(at::kDouble);
  const at::Tensor w = weights.cpu().to(at::kDouble).t();
  // For each token, the squared error beside the squares of the terms, which no cancellation makes small.
  const at::Tensor errors = product.cpu().to(at::kDouble).sub(x.mm(w)).square().sum(1);
  const at::Tensor terms = x.square().mm(w.square()).sum(1);
  const auto coarse =
      errors.gt(terms.mul(kCoarse * kCoarse)).logical_and(terms.gt(0)).sum().item<std::int64_t>();
  // Trained models give a few tokens, such as the first, huge values that the next layer hardly reads.
  if (4 * coarse > x.size(0)) coarse_.push_back(layer);
}

}  // namespace lockstep::lowering
