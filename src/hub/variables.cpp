#include "hub/variables.hpp"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lockstep::hub {
namespace {

fs::path home() {
  if (const auto folder = environment("HOME")) return *folder;
  throw bad_input("HOME is not set, so the Hugging Face cache cannot be found. Set HF_HOME to its folder.");
}

const char* name_in_use(const char* newer, const char* older) { return environment(newer) ? newer : older; }

bool is_switched_on(const char* name) {
  const std::string value = trim(environment(name).value_or(""));
  const auto yes = {"1", "on", "yes", "true"};
  return std::any_of(yes.begin(), yes.end(),
                     [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

/// Replaces each $NAME and ${NAME} that is set.
std::string with_variables_expanded(std::string text) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (size_t at = text.find('$'); at != npos; at = text.find('$', at)) {
    const bool braced = text[at + 1] == '{';
    const auto start = text.begin() + at + 1 + braced;
    const auto end = std::find_if_not(start, text.end(), in_name);
    const auto value = environment(std::string(start, end).c_str());
    const bool expands = value && (!braced || (end != text.end() && *end == '}'));
    if (expands) text.replace(text.begin() + at, end + braced, *value);
    at += expands ? value->size() : 1;
  }
  return text;
}

/// A Dockerfile or a CI file leaves the "~" and the variables that a shell would have expanded.
std::optional<fs::path> path_variable(const char* name) {
  const auto value = environment(name);
  if (!value) return std::nullopt;
  const bool in_home = *value == "~" || value->starts_with("~/");
  return with_variables_expanded(in_home ? home().string() + value->substr(1) : *value);
}

fs::path hugging_face_home() {
  if (const auto folder = path_variable("HF_HOME")) return *folder;
  if (const auto folder = path_variable("XDG_CACHE_HOME")) return *folder / "huggingface";
  return home() / ".cache" / "huggingface";
}

std::optional<std::string> checked_token(std::string_view text, std::string_view source) {
  std::string token = trim(text);
  if (token.empty()) return std::nullopt;
  if (!std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    throw bad_input("{} must hold one access token and nothing else. Copy the token again.", source);
  }
  return token;
}

}  // namespace

fs::path cache_folder() {
  if (const auto folder = path_variable(name_in_use("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"))) return *folder;
  return hugging_face_home() / "hub";
}

std::string endpoint() {
  std::string url = trim(environment("HF_ENDPOINT").value_or("https://huggingface.co"), "/ \t\r\n");
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    throw bad_input("HF_ENDPOINT must start with https:// or http://.");
  }
  return url;
}

std::optional<std::string> access_token() {
  if (withholds_token()) return std::nullopt;
  const char* variable = name_in_use("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
  if (auto token = checked_token(environment(variable).value_or(""), variable)) return token;
  std::optional<fs::path> file = path_variable("HF_TOKEN_PATH");
  // HF_HUB_CACHE alone is enough to download with.
  const bool has_home = environment("HF_HOME") || environment("XDG_CACHE_HOME") || environment("HOME");
  if (!file && has_home) file = hugging_face_home() / "token";
  if (!file || !is_there(*file)) return std::nullopt;
  return checked_token(read_file(*file, kLargestList), file->string());
}

bool withholds_token() { return is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"); }

std::optional<std::string> offline_variable() {
  const char* variable = name_in_use("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE");
  return is_switched_on(variable) ? std::optional<std::string>(variable) : std::nullopt;
}

std::chrono::seconds timeout(const char* variable) {
  const std::string value = environment(variable).value_or("30");
  const long seconds = std::strtol(value.c_str(), nullptr, 10);
  if (seconds < 1) throw bad_input("{} must be a positive number of seconds, not \"{}\".", variable, value);
  return std::min<std::chrono::seconds>(std::chrono::seconds(seconds), std::chrono::hours(1));
}

}  // namespace lockstep::hub
