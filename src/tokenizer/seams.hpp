#pragma once

#include <bitset>
#include <string_view>

#include "tokenizer/bpe.hpp"
#include "tokenizer/canonical.hpp"
#include "tokenizer/normalizer.hpp"

namespace lockstep::tokenizer {

/// Finds seams: places where a text can be cut so that each side's ids do not depend on the other side.
///
/// A seam lies before a space that has no white space on either side. Whether such a place is safe follows
/// from the tokenizer's rules, and under a rule that is not known here none is. For texts without spaces, a
/// known word pattern also has *tight* seams: between a letter or digit and a line end, a comma or a full
/// stop.
class Seams {
 public:
  Seams(const CanonicalForm& form, const Normalizer& normalizer);

  bool exist() const { return fate_ != Fate::unknown; }

  /// The first seam at or after `from`, or npos. The text ends with a whole character.
  std::size_t find(std::string_view text, std::size_t from, const Bpe& model) const;

 private:
  /// What the rules so far do at such a place.
  enum class Fate { inside_a_word, between_words, unknown };

  void follow_step(const CanonicalForm::Rule& rule);
  void follow_added_token(const CanonicalForm::Rule& rule, const Normalizer& normalizer);

  bool is_tight(std::string_view before, std::string_view after) const;

  Fate fate_ = Fate::inside_a_word;
  bool allows_tight_ = true;
  std::string_view space_ = " ";  ///< As those rules spell it.
  std::bitset<256> token_ends_;   ///< The last bytes of the added tokens.
  std::string token_texts_;       ///< The added tokens, end to end.
};

}  // namespace lockstep::tokenizer
