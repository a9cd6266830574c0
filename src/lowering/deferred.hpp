#pragma once

#include <ATen/core/Tensor.h>

#include "weights/weight.hpp"

/// How a Weight stands in a graph until its values are needed. A plain one is a view of its mapped file. Any
/// other is a tensor on LibTorch's meta device, which has a shape and no memory, and carries the Weight.
/// Either can be transposed or picked from a list without reading it.
namespace lockstep {

at::Tensor defer(const Weight& weight);

/// The values of a tensor from defer(), or of a view of one, on `device` and in `type`. Any other tensor is
/// its own values. A GPU gets them a piece at a time, through its queue, so the host never holds them all.
at::Tensor realise(const at::Tensor& tensor, at::Device device, at::ScalarType type, int threads);

/// Equal for two tensors that are one, such as an embedding and the head that is tied to it.
using TensorKey = std::tuple<const void*, std::int64_t, std::vector<std::int64_t>, std::vector<std::int64_t>>;
TensorKey key_of(const at::Tensor& tensor);

}  // namespace lockstep
