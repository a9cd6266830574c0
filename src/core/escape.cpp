#include "core/escape.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cctype>

namespace lockstep {
namespace {

bool is_printable(utf8proc_int32_t character) {
  const utf8proc_category_t category = utf8proc_category(character);
  const bool barred_from_xml = character == 0xfffe || character == 0xffff;
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
         category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP && !barred_from_xml;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    utf8proc_int32_t character = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                         std::ssize(text), &character);
    if (length > 0 && is_printable(character)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string printable_lines(std::string_view text) {
  const size_t end = text.find('\n');
  if (end == std::string_view::npos) return printable(text);
  return printable(text.substr(0, end)) + '\n' + printable_lines(text.substr(end + 1));
}

std::string markdown_text(std::string_view text) {
  constexpr std::string_view markup = "\\`*_[]|~#$";
  const std::string line = xml_text(text);
  const auto in_word = [&](size_t i) { return std::isalnum(static_cast<unsigned char>(line[i])) != 0; };
  std::string result;
  for (size_t i = 0; i < line.size(); ++i) {
    // An underscore inside a word starts no emphasis, so baseline_cpu reads well in the source too.
    const bool inert = line[i] == '_' && i > 0 && in_word(i - 1) && in_word(i + 1);
    const bool starts_link = line.compare(i, 3, "://") == 0;
    if (starts_link || (markup.find(line[i]) != std::string_view::npos && !inert)) result += '\\';
    result += line[i];
  }
  return result;
}

std::string xml_text(std::string_view text) {
  std::string result;
  for (const char character : printable(text)) {
    switch (character) {
      case '&':
        result += "&amp;";
        break;
      case '<':
        result += "&lt;";
        break;
      case '>':
        result += "&gt;";
        break;
      case '"':
        result += "&quot;";
        break;
      default:
        result += character;
    }
  }
  return result;
}

}  // namespace lockstep
