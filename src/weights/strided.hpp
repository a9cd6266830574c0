#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/safetensors.hpp"

namespace lockstep {

/// A tensor as PyTorch keeps it: a view of a storage. Offsets and strides count elements.
struct StridedTensor {
  StoredTensor storage;  ///< With the tensor's dtype and shape, and the bytes of the whole storage.
  std::int64_t element_bytes = 0;
  std::int64_t offset = 0;
  std::vector<std::int64_t> strides;
};

/// The tensor as safetensors would store it. Its bytes are the file's if they are in that order there. If
/// not, they are a copy, whose size is taken from `copy_allowance`. `what` names it in messages.
StoredTensor row_major(const StridedTensor& view, std::int64_t& copy_allowance, const std::string& what);

}  // namespace lockstep
