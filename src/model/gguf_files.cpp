#include "model/gguf_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "hub/hub.hpp"

namespace lockstep {
namespace {

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// A file's name in lower case, without its extension and its "-00001-of-0000N". Nothing for a file that is
/// not a model's first: another part, or a vision projector.
std::optional<std::string> model_stem(const std::string& name) {
  std::string stem = lower_case(name);
  if (!stem.ends_with(".gguf") || fs::path(stem).filename().string().find("mmproj") != npos)
    return std::nullopt;
  stem.resize(stem.rfind('.'));
  constexpr std::string_view kFirst = "-00001-of-";
  const size_t part = stem.size() - kFirst.size() - 5;
  if (part > stem.size() || stem.compare(part + 6, 4, "-of-") != 0 ||
      !whole_number(stem.substr(part + kFirst.size())))
    return stem;
  return stem.compare(part, kFirst.size(), kFirst) == 0 ? std::optional(stem.substr(0, part)) : std::nullopt;
}

/// Whether `quant` is the last word or words of `stem`, so that F16 is not taken for BF16.
bool ends_in_words(const std::string& stem, const std::string& quant) {
  const auto after = [&](char mark) { return ('/' + stem).ends_with(mark + quant); };
  return std::ranges::any_of(std::string_view("-._/"), after);
}

std::string choose_gguf(HubRepo& repo, const std::string& id, const std::string& quant) {
  std::vector<std::string> models;
  std::vector<std::string> matches;
  for (const std::string& name : repo.list()) {
    const auto stem = model_stem(name);
    if (!stem) continue;
    if (name == quant) return name;
    models.push_back(name);
    if (ends_in_words(*stem, lower_case(quant))) matches.push_back(name);
  }
  const auto listed = [](const std::vector<std::string>& names) {
    return printable(fmt::format("{}", fmt::join(names, ", ")));
  };
  if (matches.size() == 1) return matches.front();
  if (matches.size() > 1)
    throw bad_input("{} could be any of {}. Put the file's whole name after the colon.", id, listed(matches));
  const Error error = repo.missing(quant.ends_with(".gguf") ? quant : fmt::format("*{}.gguf", quant));
  throw models.empty()
      ? error
      : Error(error.status(), fmt::format("{} These were found: {}.", error.what(), listed(models)));
}

}  // namespace

std::optional<GgufFiles> find_gguf(const std::string& id, bool allow_network, const Observer& observer) {
  if (gguf::is_gguf(id)) {
    const auto beside = [&](const std::string& name) {
      fs::path path = fs::path(id).replace_filename(name);
      if (!is_file(path)) throw bad_input("{} is split, and its part {} is not beside it.", id, name);
      return path;
    };
    return GgufFiles{gguf::read_container(id, beside)};
  }
  const size_t colon = id.find(':');
  if (is_there(id) || colon == npos || colon + 1 == id.size() || is_address(id) ||
      !is_hub_id(id.substr(0, colon)))
    return std::nullopt;
  HubRepo repo(id.substr(0, colon), RepoKind::model, allow_network, observer);
  const std::string first = choose_gguf(repo, id, id.substr(colon + 1));
  const auto beside = [&](const std::string& name) {
    return repo.file(fs::path(first).replace_filename(name));
  };
  return GgufFiles{gguf::read_container(repo.file(first), beside), repo.commit()};
}

}  // namespace lockstep
