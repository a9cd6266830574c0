#include "tokenizer/sentencepiece.hpp"

#include <sentencepiece_processor.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "core/escape.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lockstep::tokenizer {
namespace {

/// normalizer_spec { add_dummy_prefix: false }. In a protocol buffer, a later field overrides an earlier one.
constexpr std::string_view kNoPrefix("\x1A\x02\x18\x00", 4);

}  // namespace

SentencePiece::SentencePiece(const fs::path& path, Prefix prefix) : source_(path.string()), prefix_(prefix) {
  std::string bytes = read_file(path, kLargestJson);
  refuse_lfs_pointer(bytes, source_);
  digest_ = sha256(bytes);
  first_ = later_ = load(bytes);
  if (prefix != Prefix::always) later_ = load(bytes.append(kNoPrefix));
  if (prefix == Prefix::never) first_ = later_;
}

SentencePiece::Processor SentencePiece::load(std::string_view bytes) const {
  const auto processor = std::make_shared<sentencepiece::SentencePieceProcessor>();
  if (const auto status = processor->LoadFromSerializedProto(bytes); !status.ok()) {
    throw bad_input(
        "{} is not a SentencePiece model, or is damaged. Llama 3's file of that name is tiktoken's, and "
        "needs "
        "its tokenizer.json. The library says: {}",
        printable(source_), printable(trim(status.ToString())));
  }
  return processor;
}

Field SentencePiece::vocabulary() const {
  nlohmann::json pieces = nlohmann::json::object();
  nlohmann::json added = nlohmann::json::array();
  for (int id = 0; id < first_->GetPieceSize(); ++id) {
    const std::string text(first_->IdToPiece(id));
    pieces[text] = id;
    if (first_->IsControl(id) || first_->IsUnknown(id))
      added.push_back({{"content", text}, {"special", true}});
  }
  nlohmann::json document;
  document["model"] = {
      {"vocab", std::move(pieces)}, {"merges", nlohmann::json::array()}, {"byte_fallback", true}};
  document["added_tokens"] = std::move(added);
  return {std::move(document), source_};
}

std::optional<std::string> SentencePiece::piece(int id) const {
  return id < 0 ? std::nullopt : std::optional(std::string(first_->IdToPiece(id)));
}

std::optional<std::string> SentencePiece::bos() const { return piece(first_->bos_id()); }
std::optional<std::string> SentencePiece::eos() const { return piece(first_->eos_id()); }

void SentencePiece::describe(CanonicalForm& form) const {
  constexpr std::array kPrefixes = {"always", "first", "never"};
  form.add({"sentencepiece", digest_, kPrefixes.at(static_cast<size_t>(prefix_))});
}

std::vector<std::int32_t> SentencePiece::encode(std::string_view text, bool is_first) const {
  // The library counts in ints, and a space becomes three bytes.
  constexpr size_t kLongestText = 512 * kMiB;
  if (text.size() > kLongestText) {
    throw bad_input(
        "The text has {} in one piece, and the limit with a SentencePiece model is {} MiB. Use less of it, "
        "or "
        "give the tokenizer as a tokenizer.json.",
        counted(std::ssize(text), "byte"), kLongestText / kMiB);
  }
  std::vector<int> ids;
  if (const auto status = (is_first ? first_ : later_)->Encode(text, &ids); !status.ok())
    throw bad_input("{} cannot encode this text: {}", printable(source_), printable(status.ToString()));
  return ids;
}

}  // namespace lockstep::tokenizer
