#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/array.hpp"

namespace lockstep {

bool is_npy(std::string_view bytes);

/// Appends the ids in a NumPy file: one row of integers of any width and byte order, each from 0 to 2^31 - 1.
/// Anything else is bad input, and `source` names the file in the message.
void read_npy_ids(std::string_view bytes, const std::string& source, std::vector<std::int32_t>& ids);

/// Refuses the start of such a file as soon as it is longer than its header says that the whole is.
void refuse_overlong_npy(std::string_view start, const std::string& source);

/// Any row-major array of a type that Array has.
Array parse_npy(std::string_view bytes, const std::string& source);
std::string encode_npy(const Array& array);

}  // namespace lockstep
