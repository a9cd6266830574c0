#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/bpe.hpp"
#include "tokenizer/normalizer.hpp"
#include "tokenizer/pre_tokenizer.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep::tokenizer {

using IdSink = std::function<void(std::int32_t)>;

inline Tables tables_for(TokenizerReading reading) {
  return reading == TokenizerReading::first_release ? Tables::system : Tables::unicode16;
}

struct AddedToken {
  std::int32_t id = 0;
  bool single_word = false;  ///< It counts only where no word character touches it.
  bool lstrip = false;       ///< It takes the white space before it.
  bool rstrip = false;       ///< It takes the white space after it.
  bool normalized = false;   ///< It is sought after the normalizer has run.
  bool special = false;      ///< Some tools take its text as plain text.
};

/// Finds tokens in text: the leftmost, and of those the longest.
class TokenTrie {
 public:
  /// `tables` say what a word character is.
  explicit TokenTrie(Tables tables) : tables_(tables) {}

  /// False if `content` is there already.
  bool insert(std::string_view content, const AddedToken& token);

  /// Passes on the tokens and the text between them, in order.
  void cut(std::string_view text, const TextSink& on_text, const IdSink& on_token) const;

 private:
  struct Node {
    std::map<char, std::size_t> children;
    std::optional<AddedToken> token;
  };
  struct Match {
    const AddedToken* token = nullptr;
    std::size_t size = 0;
  };

  Match longest_prefix(std::string_view text) const;

  Tables tables_;
  std::vector<Node> nodes_ = std::vector<Node>(1);
};

/// The tokens that are cut out of the text whole, before the pre-tokenizer sees it.
struct AddedTokens {
  TokenTrie before_normalizer;
  TokenTrie after_normalizer;
  std::map<std::string, std::int32_t, std::less<>> ids;  ///< By content, as the file spells it.
  std::vector<std::string> notices;
};

AddedTokens read_added_tokens(const SavedTokenizer& saved, TokenizerReading reading,
                              const Normalizer& normalizer, const Bpe& model, CanonicalForm& form);

}  // namespace lockstep::tokenizer
