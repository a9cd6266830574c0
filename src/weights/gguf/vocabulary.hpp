#pragma once

#include "core/json.hpp"

namespace lockstep::gguf {

/// The tokenizer in a GGUF's metadata, as a tokenizer.json. One whose ids could not be told for certain is
/// refused. `source` names the file in messages.
Field tokenizer_document(const Field& metadata, const std::string& source);

}  // namespace lockstep::gguf
