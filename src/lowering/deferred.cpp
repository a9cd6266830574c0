#include "lowering/deferred.hpp"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

namespace lockstep {
namespace {

constexpr std::int64_t kPieceValues = 1 << 24;

void delete_weight(void* weight) { delete static_cast<Weight*>(weight); }

const Weight* weight_of(const at::Tensor& tensor) {
  return tensor.is_meta() ? tensor.storage().data_ptr().cast_context<Weight>(delete_weight) : nullptr;
}

/// Its pages are given back when the view goes.
at::Tensor view_of(const StoredTensor& stored) {
  static const std::map<std::string, at::ScalarType> types = {
      {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}, {"F64", at::kDouble}};
  const auto release = [file = stored.file, bytes = stored.bytes](void*) { file->release(bytes); };
  return at::from_blob(const_cast<char*>(stored.bytes.data()), stored.shape, release, types.at(stored.dtype));
}

}  // namespace

at::Tensor defer(const Weight& weight) {
  if (const StoredTensor* stored = weight.plain()) return view_of(*stored);
  at::Tensor tensor = at::empty(weight.shape(), at::dtype(at::kFloat).device(at::kMeta));
  tensor.storage().set_data_ptr_noswap({nullptr, new Weight(weight), delete_weight, at::kMeta});
  return tensor;
}

at::Tensor realise(const at::Tensor& tensor, at::Device device, at::ScalarType type, int threads) {
  const Weight* weight = weight_of(tensor);
  // A conversion is quicker on a GPU, and MPS takes no float64.
  if (weight == nullptr) return (device.is_cuda() ? tensor.to(device) : tensor).to(device, type);

  // Only the rows that a view reaches are decoded.
  const std::int64_t width = weight->width();
  std::int64_t last = tensor.storage_offset();
  for (std::int64_t dim = 0; dim < tensor.dim(); ++dim) last += (tensor.size(dim) - 1) * tensor.stride(dim);
  const std::int64_t skipped = tensor.storage_offset() / width;
  const at::Tensor values = at::empty({last / width + 1 - skipped, width}, at::dtype(type).device(device));
  const bool is_direct = device.is_cpu() && type == at::kFloat;
  const std::int64_t round = threads * weight->task_rows();
  const std::int64_t step = round * std::max<std::int64_t>(kPieceValues / width / round, 1);
  for (std::int64_t first = 0; first < values.size(0); first += step) {
    const at::Tensor piece = values.slice(0, first, first + step);
    const at::Tensor host =
        is_direct ? piece : at::empty(piece.sizes(), at::dtype(at::kFloat).pinned_memory(device.is_cuda()));
    weight->read(skipped + first, {host.data_ptr<float>(), static_cast<size_t>(host.numel())}, threads);
    if (!is_direct) piece.copy_(host.to(device, at::kFloat, /*non_blocking=*/device.is_cuda()));
  }
  return values.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset() % width);
}

TensorKey key_of(const at::Tensor& tensor) {
  const Weight* weight = weight_of(tensor);
  return {weight != nullptr ? weight->identity() : tensor.storage().data(), tensor.storage_offset(),
          tensor.sizes().vec(), tensor.strides().vec()};
}

}  // namespace lockstep
