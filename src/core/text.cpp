#include "core/text.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <regex>

namespace lockstep {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::string with_commas(std::int64_t count) {
  std::string text = std::to_string(count);
  const int first_digit = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(text.size()) - 3; at > first_digit; at -= 3) text.insert(at, 1, ',');
  return text;
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(count), noun, count == 1 ? "" : "s");
}

std::string size_text(std::int64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (amount < 999.95) return fmt::format("{:.4g} {}", amount, unit);
    amount /= 1000;
  }
  return fmt::format("{:.4g} TB", amount);
}

std::optional<std::int64_t> size_in_bytes(const std::string& text) {
  static const std::regex size(R"( *(\d{1,6})(?:\.(\d{1,6}))? *([kmgt])(i?)b? *)", std::regex::icase);
  std::smatch parts;
  if (!std::regex_match(text, parts, size)) return std::nullopt;
  const double amount = std::stod(parts.str(1) + parts.str(2)) / std::pow(10.0, parts.length(2));
  const auto power = std::string_view("_kmgt").find(static_cast<char>(std::tolower(parts.str(3).front())));
  return std::llround(amount * std::pow(parts.length(4) > 0 ? 1024.0 : 1000.0, power));
}

std::string percent(double share) {
  return fmt::format("{:.2f}", share > 0 && share < 1 ? std::clamp(100 * share, 0.01, 99.99) : 100 * share);
}

std::string shortened(std::string_view text, std::size_t longest) {
  return std::string(text.substr(0, longest)) + (text.size() > longest ? "..." : "");
}

std::string trim(std::string_view text, std::string_view characters) {
  const size_t first = text.find_first_not_of(characters);
  if (first == npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(characters) - first + 1));
}

std::string replace_all(std::string_view text, std::string_view pattern, std::string_view replacement) {
  std::string replaced;
  for (std::size_t at = text.find(pattern); at != std::string_view::npos; at = text.find(pattern)) {
    replaced.append(text.substr(0, at)).append(replacement);
    text.remove_prefix(at + pattern.size());
  }
  replaced.append(text);
  return replaced;
}

std::string_view take_line(std::string_view& text) {
  const size_t end = text.find('\n');
  const std::string_view line = text.substr(0, end == npos ? npos : end + 1);
  text.remove_prefix(line.size());
  return line;
}

bool is_address(std::string_view source) {
  const size_t end = source.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  return end != 0 && end != npos && source.substr(end).starts_with("://");
}

}  // namespace lockstep
