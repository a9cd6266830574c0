#pragma once

#include <string>
#include <string_view>

/// All text here is valid UTF-8, and a character is one code point.
namespace lockstep::tokenizer {

/// Empty for an empty text.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);

std::string to_utf8(char32_t code_point);

/// Normalization Form C.
std::string to_nfc(std::string_view text);

}  // namespace lockstep::tokenizer
