#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/json.hpp"
#include "tokenizer/canonical.hpp"

namespace sentencepiece {
class SentencePieceProcessor;
}

namespace lockstep::tokenizer {

/// A tokenizer.model, run by libsentencepiece. Safe to share between threads.
class SentencePiece {
 public:
  /// Which stretches of text, between added tokens, get the space that the model may put first.
  enum class Prefix { always, first, never };

  SentencePiece(const fs::path& path, Prefix prefix);

  /// Its pieces and control tokens as a tokenizer.json with no rules, for all but the encoding.
  Field vocabulary() const;
  std::optional<std::string> bos() const;
  std::optional<std::string> eos() const;
  void describe(CanonicalForm& form) const;

  std::vector<std::int32_t> encode(std::string_view text, bool is_first) const;

 private:
  using Processor = std::shared_ptr<const sentencepiece::SentencePieceProcessor>;

  Processor load(std::string_view bytes) const;
  std::optional<std::string> piece(int id) const;

  std::string source_;
  std::string digest_;
  Prefix prefix_;
  Processor first_;
  Processor later_;
};

}  // namespace lockstep::tokenizer
