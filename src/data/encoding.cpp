#include "data/encoding.hpp"

#include <utf8proc.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

void decode_start(std::string& bytes, const std::string& source) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    throw bad_input("{} is UTF-16 or UTF-32, by its first bytes. Save it as UTF-8.", source);
  }
  bytes.erase(0, bytes.size() - without_byte_order_mark(bytes).size());
  // Some Mac programs end lines with CR alone. Among LF line ends, a lone CR is part of the text.
  if (bytes.find('\n') == npos) std::ranges::replace(bytes, '\r', '\n');
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view text) {
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\n\v\f\r") == npos; }

void decode_text(std::string& bytes, const std::string& source, std::int64_t first_line) {
  if (first_line == 1) decode_start(bytes, source);
  if (const size_t at = bytes.find('\0'); at != npos) {
    throw bad_input(
        "{}, {}: a NUL, as in UTF-16 or a binary file. Give UTF-8 text, JSON Lines, Parquet or .npy.", source,
        place_in(bytes, at, first_line));
  }
  if (const size_t at = find_invalid_utf8(bytes); at != npos) {
    throw bad_input("{}, {}: not valid UTF-8. Save the file as UTF-8, or convert it with iconv.", source,
                    place_in(bytes, at, first_line));
  }
  drop_carriage_returns(bytes);
}

void drop_carriage_returns(std::string& text) {
  if (text.find('\r') == npos) return;
  size_t size = 0;
  const auto drop = [&] {
    while (size > 0 && text[size - 1] == '\r') --size;
  };
  for (const char c : text) {
    if (c == '\n') drop();
    text[size++] = c;
  }
  drop();
  text.resize(size);
}

size_t find_invalid_utf8(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  for (size_t at = 0; at < text.size();) {
    if (bytes[at] < 0x80) {
      ++at;
      continue;
    }
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(bytes + at, text.size() - at, &code_point);
    if (length < 0) return at;
    at += length;
  }
  return npos;
}

std::string place_in(std::string_view text, size_t offset, std::int64_t first_line) {
  const std::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;  // npos + 1 is 0.
  return fmt::format("line {}, byte {} (0x{:02X})", std::ranges::count(before, '\n') + first_line,
                     offset - line_start + 1, static_cast<unsigned char>(text[offset]));
}

}  // namespace lockstep
