#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

std::string_view without_byte_order_mark(std::string_view text);

/// Whether there is nothing but ASCII white space.
bool is_blank(std::string_view text);

/// Turns whole lines of a file into UTF-8 text with LF line ends and no byte-order mark, in place. Another
/// encoding is bad input, with its place in `source`.
void decode_text(std::string& bytes, const std::string& source, std::int64_t first_line);

/// Turns CRLF into LF, in place. A CR at the very end goes too, as half of a line end.
void drop_carriage_returns(std::string& text);

/// The offset of the first byte that is not UTF-8, or npos.
size_t find_invalid_utf8(std::string_view text);

/// "line 3, byte 17 (0xE9)", both counted from 1.
std::string place_in(std::string_view text, size_t offset, std::int64_t first_line = 1);

}  // namespace lockstep
