#include "engine/text_measures.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "core/portable_math.hpp"

namespace lockstep {
namespace {

/// Removes the first character of valid UTF-8, and returns it.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const int ones = std::countl_one(lead);
  char32_t character = lead & (0x7F >> ones);
  for (int i = 1; i < ones; ++i) character = character << 6 | (text[i] & 0x3F);
  text.remove_prefix(ones == 0 ? 1 : ones);
  return character;
}

bool is_space(char32_t c) {
  if (c > 0x20 && c < 0x85) return false;
  return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20) || (c >= 0x2000 && c <= 0x200A) ||
         std::u32string_view(U"\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000").find(c) !=
             std::u32string_view::npos;
}

}  // namespace

void WordCounter::add(std::string_view text) {
  while (!text.empty()) {
    const bool space = is_space(take_character(text));
    if (space && !after_space_) ++words_;
    after_space_ = space;
  }
}

TextMeasures text_measures(double mean_loss, std::int64_t scored_tokens, const CorpusSize& size) {
  const double nats = mean_loss * static_cast<double>(size.tokens);
  const double word_perplexity = portable::exp(nats / static_cast<double>(size.words));
  return {.bytes = size.bytes,
          .words = size.words,
          .bits_per_byte = nats / static_cast<double>(size.bytes) / std::numbers::ln2,
          .word_perplexity = std::isfinite(word_perplexity) ? std::optional(word_perplexity) : std::nullopt,
          .estimated = scored_tokens != size.tokens};
}

}  // namespace lockstep
