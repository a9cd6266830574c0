#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

class Field;

/// Byte-level or SentencePiece BPE with the ids of Hugging Face's `tokenizers`. Immutable, and cheap to copy.
class Tokenizer {
 public:
  /// Loads a `tokenizer.json`. Refuses, by name, any component or option that is not implemented.
  explicit Tokenizer(const Field& document);

  /// The ids of `text`, which must be valid UTF-8. Adds no special tokens, and neither truncates
  /// nor pads. A text that is `continued` starts at a seam of a longer one.
  std::vector<std::int32_t> encode(std::string_view text, bool continued = false) const;

  /// The first place at or after `from` where the text can be cut without changing its ids, or npos.
  std::size_t find_seam(std::string_view text, std::size_t from) const;
  /// False if no text has such a place.
  bool has_seams() const;

  /// The token that the post-processor puts before a text, if any.
  std::optional<std::int32_t> bos() const;

  /// The id of the added token or the token of the vocabulary that is spelled exactly so.
  std::optional<std::int32_t> id_of(std::string_view token) const;

  /// The bytes of text that each of `ids` stands for, after the normalizer. Unknown ids are left out.
  std::map<std::int32_t, std::string> spellings(std::span<const std::int32_t> ids) const;

  /// SHA-256 of all that decides the ids, in the canonical form of docs/tokenizers.md.
  const std::string& digest() const;
  /// The lowest id that the two give to different tokens, if any. Two added tokens do not count, since a
  /// fine-tune may rename one that was held in reserve.
  std::optional<std::int32_t> first_conflict(const Tokenizer& other) const;

 private:
  struct Pipeline;
  std::shared_ptr<const Pipeline> pipeline_;
};

/// The versions of the libraries, and of their Unicode tables, that can change how text is split.
std::map<std::string, std::string> tokenizer_libraries();

}  // namespace lockstep
