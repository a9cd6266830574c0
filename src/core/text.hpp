#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

inline constexpr auto npos = std::string_view::npos;

/// An environment variable. An empty one counts as unset.
std::optional<std::string> environment(const char* name);

/// Nothing unless all of the text is one integer in decimal.
std::optional<std::int64_t> whole_number(std::string_view text);

/// 251048 as "251,048".
std::string with_commas(std::int64_t count);

/// "1 window", "1,200 windows".
std::string counted(std::int64_t count, std::string_view noun);

/// "548.1 MB", "4 GB".
std::string size_text(std::int64_t bytes);

/// The bytes of "800MB", "6 g" or "7.5GiB". Nothing for other text, such as a number with no unit.
std::optional<std::int64_t> size_in_bytes(const std::string& text);

/// A share as a percentage without its sign. Only all and none are shown as 100 and 0.
std::string percent(double share);

/// The first `longest` bytes, and "..." if there are more.
std::string shortened(std::string_view text, std::size_t longest);

/// `text` without any of `characters` at either end.
std::string trim(std::string_view text, std::string_view characters = " \t\r\n");

/// Replaces each `pattern`, which must not be empty, from left to right.
std::string replace_all(std::string_view text, std::string_view pattern, std::string_view replacement);

/// Takes the first line off `text` and returns it, with its "\n" if it has one.
std::string_view take_line(std::string_view& text);

/// Whether a byte of UTF-8 is not the first of its character.
inline bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// Whether a source is an address such as `hf://...`, and so is not relative to any folder.
bool is_address(std::string_view source);

}  // namespace lockstep
