#include "hub/names.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kDefaultRevision = "main";

/// Repositories from before the hub had owners, which people still call by their first names.
struct Alias {
  RepoKind kind;
  std::string_view old_name;
  std::string_view name;
};
constexpr std::array<Alias, 3> kAliases = {{
    {RepoKind::model, "gpt2", "openai-community/gpt2"},
    {RepoKind::model, "distilgpt2", "distilbert/distilgpt2"},
    {RepoKind::dataset, "wikitext", "Salesforce/wikitext"},
}};

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/// The hub's rule for an owner or a repository. "--" is ruled out because it stands for "/" in the cache.
bool is_name(std::string_view text) {
  const auto allowed = [](char c) { return is_word_character(c) || c == '-' || c == '.'; };
  return !text.empty() && text.size() <= 96 && is_word_character(text.front()) &&
         is_word_character(text.back()) && std::all_of(text.begin(), text.end(), allowed) &&
         text.find("--") == npos && text.find("..") == npos;
}

}  // namespace

bool is_hub_id(std::string_view text) {
  const size_t at = text.find('@');
  if (at != npos && !hub::is_inner_path(text.substr(at + 1))) return false;
  const std::string_view name = text.substr(0, at);
  const size_t slash = name.find('/');
  return is_name(name.substr(0, slash)) && (slash == npos || is_name(name.substr(slash + 1)));
}

namespace hub {

RepoId parse_repo_id(std::string_view text, RepoKind kind) {
  if (!is_hub_id(text)) {
    throw bad_input("\"{}\" is not a hub id. Write it as owner/name or owner/name@revision.", text);
  }
  const size_t at = text.find('@');
  const std::string name(text.substr(0, at));
  const std::string revision(at == npos ? kDefaultRevision : text.substr(at + 1));
  for (const Alias& alias : kAliases) {
    if (alias.kind == kind && (name == alias.old_name || name == alias.name)) {
      const std::string full_name(alias.name);
      return {kind, full_name, revision, {full_name, std::string(alias.old_name)}};
    }
  }
  return {kind, name, revision, {name}};
}

std::string describe(const RepoId& id) {
  return id.revision == kDefaultRevision ? id.name : id.name + '@' + id.revision;
}

bool is_inner_path(std::string_view text) {
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
  const std::string fenced = fmt::format("/{}/", text);
  return std::none_of(text.begin(), text.end(), is_control) && fenced.find("//") == npos &&
         fenced.find("/./") == npos && fenced.find("/../") == npos;
}

}  // namespace hub
}  // namespace lockstep
