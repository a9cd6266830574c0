#pragma once

#include "core/safetensors.hpp"

namespace lockstep {

/// The tensors of a file that torch.save wrote, such as pytorch_model.bin, as safetensors would store them.
/// No code from the file is run. Anything but a dict of tensors is bad input.
StoredTensors read_state_dict(const fs::path& path);

}  // namespace lockstep
