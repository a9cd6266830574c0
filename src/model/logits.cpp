#include "model/logits.hpp"

#include <ATen/ops/cat.h>

namespace lockstep {
namespace {

Column column_of(const at::Tensor& values) {
  const at::Tensor host = values.to(at::kFloat).cpu().contiguous();
  return {host.const_data_ptr<float>(), host.const_data_ptr<float>() + host.numel()};
}

/// The loss of each target, computed in float32 or better whatever the type of the logits.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets) {
  const at::ScalarType type = logits.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  // In slices, so that the log-probabilities stay in the CPU's cache and do not double a GPU's memory.
  const std::int64_t slice_rows =
      std::max<std::int64_t>((logits.is_cpu() ? 1 << 20 : 1 << 26) / logits.size(1), 16);
  std::vector<at::Tensor> parts;
  for (std::int64_t row = 0; row < logits.size(0); row += slice_rows) {
    const auto slice = [&](const at::Tensor& tensor) { return tensor.slice(0, row, row + slice_rows); };
    parts.push_back(slice(logits).log_softmax(1, type).gather(1, slice(targets).unsqueeze(1)));
  }
  return at::cat(parts).neg().flatten();
}

}  // namespace

Logits::Logits(const c10::IValue& result, std::shared_ptr<lowering::Operators> exact)
    : exact_(std::move(exact)) {
  if (result.isTensor()) {
    values_ = result.toTensor();
  } else {
    std::tie(values_, head_) = lowering::unbox<lowering::PendingHead>(result);
  }
}

std::vector<std::int64_t> Logits::shape() const {
  std::vector<std::int64_t> shape = values_.sizes().vec();
  if (head_) shape.back() = head_->weights.shape.front();
  return shape;
}

Column Logits::losses(const at::Tensor& targets) const {
  if (!exact_) return column_of(cross_entropy(values_.flatten(0, 1), targets));
  return column_of(head_ ? exact_->loss(exact_->layer(values_, *head_), targets)
                         : exact_->loss(values_, targets));
}

}  // namespace lockstep
