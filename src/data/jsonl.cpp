#include "data/jsonl.hpp"

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/json.hpp"
#include "core/text.hpp"
#include "data/encoding.hpp"

namespace lockstep {
namespace {

/// The next line without its end. Files joined with cat may each bring a byte-order mark.
std::string_view take_record(std::string_view& text) {
  std::string_view line = without_byte_order_mark(take_line(text));
  if (line.ends_with('\n')) line.remove_suffix(1);
  return line;
}

/// The library's complaint, without its own count of lines or its quotation of the text.
std::string_view reason(const nlohmann::json::exception& error) {
  std::string_view text = error.what();
  const size_t dash = text.find(" - ");
  text.remove_prefix(dash != npos ? dash + 3 : text.find("] ") + 2);
  return text.substr(0, text.find("; last read"));
}

/// The line being read, for messages.
struct Line {
  const std::string& source;
  std::int64_t number = 0;

  Error error(std::string_view complaint) const {
    return bad_input("{}, line {}: {}.", source, number, complaint);
  }
};

nlohmann::json parse_record(std::string_view text, const Line& line) {
  require_json_limits(text, fmt::format("{}, line {},", line.source, line.number));
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    throw bad_input(
        "{}, line {}, byte {}: not valid JSON ({}). JSON Lines has one whole object on each line.",
        line.source, line.number, error.byte, reason(error));
  } catch (const nlohmann::json::exception& error) {
    throw line.error(reason(error));
  }
}

const nlohmann::json* find_field(const nlohmann::json& record, std::string_view field) {
  if (const auto whole = record.find(field); whole != record.end()) return &*whole;
  const size_t dot = field.find('.');
  const auto outer = dot == npos ? record.end() : record.find(field.substr(0, dot));
  return outer == record.end() ? nullptr : find_field(*outer, field.substr(dot + 1));
}

const std::string& text_of(const nlohmann::json& record, const std::string& field, const Line& line) {
  if (!record.is_object()) {
    throw line.error(
        fmt::format("a JSON {}, where JSON Lines has one object on each line", record.type_name()));
  }
  const nlohmann::json* value = find_field(record, field);
  if (value == nullptr) {
    std::string names;
    for (const auto& member : record.items()) {
      names += fmt::format("{}{}", names.empty() ? "" : ", ", nlohmann::json(member.key()).dump());
    }
    throw line.error(fmt::format(
        "no field \"{}\". Its fields are [{}]: name the one that holds the text with --text-field", field,
        names));
  }
  if (value->is_null()) {
    throw line.error(fmt::format("\"{}\" is null. Drop such records, or make them empty strings", field));
  }
  if (!value->is_string()) {
    throw line.error(fmt::format("\"{}\" must be a string, not a JSON {}", field, value->type_name()));
  }
  return value->get_ref<const std::string&>();
}

}  // namespace

bool opens_as_json(std::string_view text) {
  const size_t end = text.find_first_not_of("[{ \t\r\n");
  return end != npos && (text[end] == '"' || text[end] == '\'') && text.substr(0, end).find('{') != npos;
}

bool looks_like_json(std::string_view text) {
  if (opens_as_json(text)) return true;
  constexpr int kSampledLines = 100;
  int lines = 0;
  int records = 0;
  while (!text.empty() && lines < kSampledLines) {
    const std::string_view line = take_record(text);
    if (!is_blank(line)) ++lines;
    if (opens_as_json(line)) ++records;
  }
  return records > 0 && 2 * records >= lines;
}

void read_json_lines(std::string_view text, std::int64_t first_line, const std::string& source,
                     const std::string& field, const std::function<void(std::string_view)>& visit) {
  if (const size_t start = text.find_first_not_of(" \t\n");
      first_line == 1 && start != npos && text[start] == '[' && opens_as_json(text)) {
    throw bad_input("{} is a JSON array. Turn it into JSON Lines with: jq -c '.[]'", source);
  }
  Line line{source, first_line - 1};
  while (!text.empty()) {
    ++line.number;
    const std::string_view record = take_record(text);
    if (!is_blank(record)) visit(text_of(parse_record(record, line), field, line));
  }
}

}  // namespace lockstep
