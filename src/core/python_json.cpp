#include "core/python_json.hpp"

#include <algorithm>
#include <array>

#include "core/limits.hpp"

namespace lockstep {

std::string quote_non_finite(std::string_view json) {
  constexpr std::array<std::string_view, 3> words = {"NaN", "Infinity", "-Infinity"};
  std::string result;
  bool in_string = false;
  while (!json.empty()) {
    const auto word = std::ranges::find_if(words, [&](std::string_view w) { return json.starts_with(w); });
    if (!in_string && word != words.end()) {
      result += fmt::format("\"{}\"", *word);
      json.remove_prefix(word->size());
      continue;
    }
    if (json.front() == '"') in_string = !in_string;
    const std::string_view next = json.substr(0, json.front() == '\\' ? 2 : 1);
    result += next;
    json.remove_prefix(next.size());
  }
  return result;
}

Field read_python_json(const fs::path& path) {
  const std::string text = read_file(path, kLargestJson);
  refuse_lfs_pointer(text, path.string());
  return parse_json(quote_non_finite(text), path.string());
}

}  // namespace lockstep
