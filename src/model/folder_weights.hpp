#pragma once

#include "weights/quantized/quantized.hpp"

namespace lockstep {

/// The weights of a Hugging Face folder, quantized or not, named and laid out as transformers saves a plain
/// model. `find_json` gives a file beside config.json, if it is there.
FolderWeights folder_weights(const std::string& model, const Field& config, StoredTensors tensors,
                             std::function<std::optional<Field>(const std::string&)> find_json);

}  // namespace lockstep
