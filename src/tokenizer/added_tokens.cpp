#include "tokenizer/added_tokens.hpp"

#include <algorithm>
#include <string>

#include "tokenizer/pattern.hpp"
#include "tokenizer/unicode.hpp"

namespace lockstep::tokenizer {
namespace {

bool is_space(std::string_view character) {
  static const Pattern space(R"(\p{White_Space})");
  return !character.empty() && space.occurs_in(character);
}

/// `tokenizers` uses Rust's \w here, which is not Oniguruma's.
bool is_word(std::string_view character, Tables tables) {
  constexpr const char* kWord = R"([\p{Alphabetic}\p{L}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])";
  static const Pattern word(kWord, Pattern::Syntax::regex, Tables::unicode16);
  static const Pattern system_word(kWord);
  return !character.empty() && (tables == Tables::system ? system_word : word).occurs_in(character);
}

/// Tokens by content. As in `tokenizers`, the ids written in a file are not read: a token has its id in the
/// vocabulary, or else the next after it. A token listed twice has its last options.
class TokenList {
 public:
  explicit TokenList(const Bpe& model) : model_(model), next_id_(model.size()) {}

  void add(const Field& entry) {
    entry.allow_only({"id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
    const std::string content = entry["content"].string();
    if (content.empty()) return;
    const bool is_new = !tokens.contains(content);
    AddedToken& token = tokens[content];
    if (is_new) {
      const auto known = model_.find(content);
      token.id = known ? *known : next_id_++;
    }
    token.single_word = entry.flag("single_word", false);
    token.lstrip = entry.flag("lstrip", false);
    token.rstrip = entry.flag("rstrip", false);
    token.special = entry.flag("special", false);
    token.normalized = entry.flag("normalized", !token.special);
  }

  /// What the files beside the vocabulary add, as transformers adds it. Gives a notice for the first token
  /// whose id no file states, since the model may never have seen it.
  std::vector<std::string> add_from_settings(const SavedTokenizer& saved) {
    std::vector<std::string> notices;
    for (const auto& [id, entry] : saved.listed_tokens) {
      add(entry);
      const auto token = tokens.find(entry["content"].string());
      if (token == tokens.end() || token->second.id == id || !notices.empty()) continue;
      notices.push_back(fmt::format(
          "The tokenizer's settings list the token {} as {}. It has the id {}, as in transformers, since the "
          "vocabulary and the tokens before it decide that.",
          entry["content"].excerpt(), id, token->second.id));
    }
    for (const Field& entry : saved.named_tokens) {
      const std::string content = entry["content"].string();
      if (const auto token = tokens.find(content); token != tokens.end()) {
        token->second.special = true;
        continue;
      }
      add(entry);
      if (content.empty() || model_.find(content) || !notices.empty()) continue;
      notices.push_back(fmt::format(
          "The tokenizer's settings name the token {}, which its vocabulary lacks. It gets the id {}, as in "
          "transformers.",
          entry["content"].excerpt(), tokens.at(content).id));
    }
    return notices;
  }

  std::map<std::string, AddedToken> tokens;

 private:
  const Bpe& model_;
  std::int32_t next_id_;
};

/// llama.cpp's converter makes control tokens of these, whatever their flag.
bool looks_special(std::string_view content) {
  const auto is_between = [&](std::string_view open, std::string_view close) {
    return content.starts_with(open) && content.ends_with(close);
  };
  return is_between("<|", "|>") || is_between("<\uFF5C", "\uFF5C>") || is_between("<unused", ">") ||
         content == "<pad>" || content == "<mask>" || content == "<2mass>" || content == "[@BOS@]";
}

/// Whether the token's text is cut as any other text is.
bool is_plain_text(std::string_view content, const AddedToken& token, const SavedTokenizer& saved,
                   TokenizerReading reading) {
  if (reading == TokenizerReading::llama_cpp)
    return token.special || (!saved.is_gguf && looks_special(content));
  return reading == TokenizerReading::usual && saved.splits_special_tokens && token.special;
}

}  // namespace

bool TokenTrie::insert(std::string_view content, const AddedToken& token) {
  std::size_t node = 0;
  for (const char byte : content) {
    node = nodes_[node].children.try_emplace(byte, nodes_.size()).first->second;
    if (node == nodes_.size()) nodes_.emplace_back();
  }
  if (nodes_[node].token) return false;
  nodes_[node].token = token;
  return true;
}

TokenTrie::Match TokenTrie::longest_prefix(std::string_view text) const {
  Match longest;
  const Node* node = &nodes_.front();
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto child = node->children.find(text[at]);
    if (child == node->children.end()) break;
    node = &nodes_[child->second];
    if (node->token) longest = {&*node->token, at + 1};
  }
  return longest;
}

void TokenTrie::cut(std::string_view text, const TextSink& on_text, const IdSink& on_token) const {
  const auto before = [&](std::size_t at) { return last_character(text.substr(0, at)); };
  const auto after = [&](std::size_t at) { return first_character(text.substr(at)); };
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const auto [token, size] = longest_prefix(text.substr(at));
    std::size_t begin = at;
    std::size_t end = at + size;
    // As in `tokenizers`, the search goes on from the end of the match itself, whether the match is then
    // rejected or widened. So `done` may lie ahead of it, at the end of a run of white space.
    at += std::max<std::size_t>(size, 1);
    if (!token || (token->single_word && (is_word(before(begin), tables_) || is_word(after(end), tables_))))
      continue;
    if (token->lstrip) {
      begin = std::max(begin, done);
      while (begin > done && is_space(before(begin))) begin -= before(begin).size();
    }
    if (token->rstrip) {
      end = std::max(end, done);
      while (is_space(after(end))) end += after(end).size();
    }
    if (begin >= end) continue;
    if (done < begin) on_text(text.substr(done, begin - done));
    on_token(token->id);
    done = end;
  }
  if (done < text.size()) on_text(text.substr(done));
}

AddedTokens read_added_tokens(const SavedTokenizer& saved, TokenizerReading reading,
                              const Normalizer& normalizer, const Bpe& model, CanonicalForm& form) {
  AddedTokens added{TokenTrie(tables_for(reading)), TokenTrie(tables_for(reading))};
  const auto own = saved.document.find("added_tokens");
  const Field& place = own ? *own : saved.document;
  TokenList list(model);
  for (const Field& entry : own ? own->items() : std::vector<Field>()) list.add(entry);
  if (reading != TokenizerReading::first_release) added.notices = list.add_from_settings(saved);
  const std::map<std::string, AddedToken>& tokens = list.tokens;

  // With no normalizer the flag only orders the two searches, so it means nothing if all tokens have it.
  // Saving a tokenizer again can flip it, and that must not change the digest.
  const bool two_searches = normalizer.changes_text() || std::ranges::any_of(tokens, [](const auto& entry) {
                              return !entry.second.normalized;
                            });
  const auto bit = [](bool flag) { return flag ? "1" : "0"; };
  for (const auto& [content, token] : tokens) {
    added.ids[content] = token.id;
    if (is_plain_text(content, token, saved, reading)) {
      form.add({"plain", content, std::to_string(token.id)});
      continue;
    }
    const bool normalized = token.normalized && two_searches;
    if (!normalized) {
      added.before_normalizer.insert(content, token);
    } else if (const std::string sought = normalizer.normalize(content); sought.empty()) {
      throw place.error(fmt::format("has the token \"{}\", which normalizes to nothing", content));
    } else if (!added.after_normalizer.insert(sought, token)) {
      throw place.error(fmt::format("has two tokens that both normalize to \"{}\"", sought));
    }
    form.add({"added", content, std::to_string(token.id), bit(token.single_word), bit(token.lstrip),
              bit(token.rstrip), bit(normalized)});
  }
  return added;
}

}  // namespace lockstep::tokenizer
