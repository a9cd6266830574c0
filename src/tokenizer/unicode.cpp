#include "tokenizer/unicode.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep::tokenizer {
namespace {

std::string compose(std::string_view text) {
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                 &result, static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw run_failed("The text could not be normalized: {}", utf8proc_errmsg(size));
  return {result, result + size};
}

}  // namespace

std::string_view first_character(std::string_view text) {
  std::size_t size = 1;
  while (size < text.size() && continues_character(text[size])) ++size;
  return text.substr(0, size);
}

std::string_view last_character(std::string_view text) {
  std::size_t begin = std::max<std::size_t>(text.size(), 1) - 1;
  while (begin > 0 && continues_character(text[begin])) --begin;
  return text.substr(begin);
}

std::string to_utf8(char32_t code_point) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

std::string to_nfc(std::string_view text) {
  // utf8proc 2.8 takes the vowel U+11A7 for an empty final consonant, and loses it after a Hangul
  // syllable. It composes with nothing, so the text can be cut before it.
  constexpr std::string_view kVowel = "\xE1\x86\xA7";
  std::string normalized;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(kVowel, 1));
    normalized += compose(piece);
    text.remove_prefix(piece.size());
  }
  return normalized;
}

}  // namespace lockstep::tokenizer
