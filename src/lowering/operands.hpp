#pragma once

#include <ATen/core/Tensor.h>

#include "core/error.hpp"

/// From a tensor to what a kernel takes.
namespace lockstep::lowering {

inline const float* data_of(const at::Tensor& x) { return x.defined() ? x.const_data_ptr<float>() : nullptr; }

inline at::Tensor with_dense_rows(const at::Tensor& x) { return x.stride(-1) == 1 ? x : x.contiguous(); }

inline void require_elements(const at::Tensor& x) {
  if (x.dim() == 0 || x.numel() == 0) throw bad_input("it is given the shape {}", c10::str(x.sizes()));
}

}  // namespace lockstep::lowering
