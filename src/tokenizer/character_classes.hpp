#pragma once

#include <string>
#include <string_view>

/// The classes of characters that `tokenizers` has, which the system's Oniguruma need not.
namespace lockstep::tokenizer {

enum class Tables {
  unicode16,  ///< Those of `tokenizers`.
  system,     ///< Oniguruma's own.
};

/// The regular expression with its classes, such as \p{L} and \d, as wide as they are in `tables`.
std::string with_classes(std::string_view regex, Tables tables);

/// Whether a text has a character that came after Unicode 14, on which the tables may disagree.
bool has_recent_character(std::string_view text);

/// A class of what the Punctuation step of `tokenizers` splits at.
std::string punctuation_class();

}  // namespace lockstep::tokenizer
