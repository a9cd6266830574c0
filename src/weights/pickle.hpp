#pragma once

#include <string>
#include <string_view>

namespace lockstep {

/// Refuses any pickle but that of a flat dict of tensors, as torch.save writes it. What is returned is the
/// same pickle in the form that LibTorch's unpickler reads. `source` names it in messages.
std::string screen_pickle(std::string_view pickle, const std::string& source);

}  // namespace lockstep
