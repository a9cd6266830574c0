#pragma once

#include <cstdint>
#include <optional>

#include "core/json.hpp"

namespace lockstep::tokenizer {

/// The token that the post-processor puts before a text. More than one is refused. What it puts after
/// the text is not read, since Lockstep appends nothing to a window.
std::optional<std::int32_t> read_bos(const Field& document);

}  // namespace lockstep::tokenizer
