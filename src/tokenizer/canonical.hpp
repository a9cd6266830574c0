#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/digest.hpp"

namespace lockstep::tokenizer {

/// The text that a tokenizer's digest is taken over. Each stage adds its records as it is loaded.
///
/// Stored reports hold the digest, so a record never changes. A new component or option gets a record of
/// its own, written only where it is in use. docs/tokenizers.md lists them.
class CanonicalForm {
 public:
  /// A record that is not a token of the vocabulary or a merge.
  using Rule = std::vector<std::string>;

  void add(std::initializer_list<std::string_view> record) {
    const std::string_view kind = *record.begin();
    if (kind != "token" && kind != "merge") rules_.emplace_back(record.begin(), record.end());
    const std::size_t start = text_.size();
    for (const std::string_view field : record) {
      text_.append(std::to_string(field.size())).append(1, ':').append(field).append(1, ',');
    }
    text_ += '\n';
    std::size_t& mark = marks_[part_of(kind)];
    mark = 31 * mark + std::hash<std::string_view>()(std::string_view(text_).substr(start));
  }

  std::string digest() const { return sha256(text_); }
  const std::vector<Rule>& rules() const { return rules_; }
  /// A hash of each part's records, by what a message calls the part. It only tells where two forms differ.
  const std::map<std::string_view, std::size_t>& marks() const { return marks_; }

 private:
  static std::string_view part_of(std::string_view kind) {
    if (kind == "token") return "vocabulary";
    if (kind == "merge") return "merges";
    if (kind == "added" || kind == "plain") return "added tokens";
    if (kind == "bos") return "BOS";
    if (kind == "sentencepiece") return "SentencePiece model";
    if (kind == "nfc" || kind == "prepend" || kind == "replace_string") return "normalizer";
    const bool is_bpe =
        kind == "bpe" || kind == "ignore_merges" || kind == "unknown" || kind == "byte_fallback";
    return is_bpe ? "BPE options" : "pre-tokenizer";
  }

  std::map<std::string_view, std::size_t> marks_;
  std::vector<Rule> rules_;
  std::string text_;
};

}  // namespace lockstep::tokenizer
