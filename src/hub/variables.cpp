#include "hub/variables.hpp"

#include <strings.h>

#include <algorithm>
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

/// A Dockerfile or a CI file leaves the "~" that a shell would have expanded.
std::optional<fs::path> path_variable(const char* name) {
  const auto value = environment(name);
  if (!value) return std::nullopt;
  return value->starts_with("~/") ? home() / value->substr(2) : fs::path(*value);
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
  if (const auto folder = path_variable("HF_HUB_CACHE")) return *folder;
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
  if (const auto token = environment("HF_TOKEN")) return checked_token(*token, "HF_TOKEN");
  std::optional<fs::path> file = path_variable("HF_TOKEN_PATH");
  // HF_HUB_CACHE alone is enough to download with.
  const bool has_home = environment("HF_HOME") || environment("XDG_CACHE_HOME") || environment("HOME");
  if (!file && has_home) file = hugging_face_home() / "token";
  if (!file || !is_there(*file)) return std::nullopt;
  return checked_token(read_file(*file, kLargestList), file->string());
}

bool is_offline() {
  const std::string value = trim(environment("HF_HUB_OFFLINE").value_or(""));
  const auto yes = {"1", "on", "yes", "true"};
  return std::any_of(yes.begin(), yes.end(),
                     [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

std::chrono::seconds timeout(const char* variable) {
  const std::string value = environment(variable).value_or("30");
  const long seconds = std::strtol(value.c_str(), nullptr, 10);
  if (seconds < 1) throw bad_input("{} must be a positive number of seconds, not \"{}\".", variable, value);
  return std::min<std::chrono::seconds>(std::chrono::seconds(seconds), std::chrono::hours(1));
}

}  // namespace lockstep::hub
