// Oniguruma 6.9.8 has the tables of Unicode 14, and `tokenizers` has those of 16. So a class in a pattern is
// widened by the characters that came between the two, which changes nothing where the system has them.
// tests/e2e/test_tokenizer.py holds both lists here to `tokenizers`, character by character.

#include "tokenizer/character_classes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/text.hpp"
#include "tokenizer/pattern.hpp"

namespace lockstep::tokenizer {
namespace {

struct Newcomers {
  std::string_view property;  ///< A general category, or one of the scripts that published patterns name.
  std::string_view ranges;
};

constexpr Newcomers kNewcomers[] = {
    {"Lu", "1C89 A7CB-A7CC A7DA A7DC 10D50-10D65"},
    {"Ll", "1C8A A7CD A7DB 10D70-10D85 1DF25-1DF2A"},
    {"Lm", "10D4E 10D6F 16D40-16D42 16D6B-16D6C 1E030-1E06D 1E4EB"},
    {"Lo",
     "105C0-105F3 10D4A-10D4D 10D4F 10EC2-10EC4 1123F-11240 11380-11389 1138B 1138E 11390-113B5 113B7 "
     "113D1 113D3 11BC0-11BE0 11F02 11F04-11F10 11F12-11F33 1342F 13441-13446 13460-143FA 16100-1611D "
     "16D43-16D6A 18CFF 1B132 1B155 1E4D0-1E4EA 1E5D0-1E5ED 1E5F0 2B739 2EBF0-2EE5D 31350-323AF"},
    {"Mn",
     "897 ECE 10D69-10D6D 10EFC-10EFF 11241 113BB-113C0 113CE 113D0 113D2 113E1-113E2 11F00-11F01 "
     "11F36-11F3A 11F40 11F42 11F5A 13440 13447-13455 1611E-16129 1612D-1612F 1E08F 1E4EC-1E4EF "
     "1E5EE-1E5EF"},
    {"Mc",
     "CF3 113B8-113BA 113C2 113C5 113C7-113CA 113CC-113CD 113CF 11F03 11F34-11F35 11F3E-11F3F 11F41 "
     "1612A-1612C"},
    {"Nd",
     "10D40-10D49 116D0-116E3 11BF0-11BF9 11F50-11F59 16130-16139 16D70-16D79 1CCF0-1CCF9 1E4F0-1E4F9 "
     "1E5F1-1E5FA"},
    {"No", "1D2C0-1D2D3"},
    {"Pd", "10D6E"},
    {"Po", "1B4E-1B4F 1B7F 113D4-113D5 113D7-113D8 11B00-11B09 11BE1 11F43-11F4F 16D6D-16D6F 1E5FF"},
    {"Sm", "10D8E-10D8F"},
    {"So",
     "2427-2429 2FFC-2FFF 31E4-31E5 31EF 1CC00-1CCEF 1CD00-1CEB3 1F6DC 1F774-1F776 1F77B-1F77F 1F7D9 "
     "1F8B2-1F8BB 1F8C0-1F8C1 1FA75-1FA77 1FA87-1FA89 1FA8F 1FAAD-1FAAF 1FABB-1FABF 1FAC6 1FACE-1FACF "
     "1FADA-1FADC 1FADF 1FAE8-1FAE9 1FAF7-1FAF8 1FBCB-1FBEF"},
    {"Cf", "13439-1343F"},
    {"Han", "2B739 2EBF0-2EE5D 31350-323AF"},
    {"Hiragana", "1B132"},
    {"Katakana", "1B155"},
    {"Latin", "A7CB-A7CD A7DA-A7DC 1DF25-1DF2A"}};

/// ASCII's signs, and the category P as an older Unicode had it: this step has tables of its own.
constexpr std::string_view kPunctuation =
    "21-2F 3A-40 5B-60 7B-7E A1 A7 AB B6-B7 BB BF 37E 387 55A-55F 589-58A 5BE 5C0 5C3 5C6 5F3-5F4 "
    "609-60A 60C-60D 61B 61E-61F 66A-66D 6D4 700-70D 7F7-7F9 830-83E 85E 964-965 970 AF0 DF4 E4F "
    "E5A-E5B F04-F12 F14 F3A-F3D F85 FD0-FD4 FD9-FDA 104A-104F 10FB 1360-1368 1400 166D-166E "
    "169B-169C 16EB-16ED 1735-1736 17D4-17D6 17D8-17DA 1800-180A 1944-1945 1A1E-1A1F 1AA0-1AA6 "
    "1AA8-1AAD 1B5A-1B60 1BFC-1BFF 1C3B-1C3F 1C7E-1C7F 1CC0-1CC7 1CD3 2010-2027 2030-2043 2045-2051 "
    "2053-205E 207D-207E 208D-208E 2308-230B 2329-232A 2768-2775 27C5-27C6 27E6-27EF 2983-2998 "
    "29D8-29DB 29FC-29FD 2CF9-2CFC 2CFE-2CFF 2D70 2E00-2E2E 2E30-2E42 3001-3003 3008-3011 3014-301F "
    "3030 303D 30A0 30FB A4FE-A4FF A60D-A60F A673 A67E A6F2-A6F7 A874-A877 A8CE-A8CF A8F8-A8FA A8FC "
    "A92E-A92F A95F A9C1-A9CD A9DE-A9DF AA5C-AA5F AADE-AADF AAF0-AAF1 ABEB FD3E-FD3F FE10-FE19 "
    "FE30-FE52 FE54-FE61 FE63 FE68 FE6A-FE6B FF01-FF03 FF05-FF0A FF0C-FF0F FF1A-FF1B FF1F-FF20 "
    "FF3B-FF3D FF3F FF5B FF5D FF5F-FF65 10100-10102 1039F 103D0 1056F 10857 1091F 1093F 10A50-10A58 "
    "10A7F 10AF0-10AF6 10B39-10B3F 10B99-10B9C 11047-1104D 110BB-110BC 110BE-110C1 11140-11143 "
    "11174-11175 111C5-111C9 111CD 111DB 111DD-111DF 11238-1123D 112A9 114C6 115C1-115D7 11641-11643 "
    "1173C-1173E 12470-12474 16A6E-16A6F 16AF5 16B37-16B3B 16B44 1BC9F 1DA87-1DA8B";

/// "21-2F A1" as the inside of a class.
std::string class_members(std::string_view ranges) {
  return R"(\x{)" + replace_all(replace_all(ranges, "-", R"(}-\x{)"), " ", R"(}\x{)") + "}";
}

std::string lower_case(std::string_view name) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

/// What a property has gained. One letter stands for all the categories that begin with it.
std::string newcomers_of(std::string_view property) {
  const std::string name = lower_case(property);
  std::string members;
  for (const Newcomers& row : kNewcomers) {
    const std::string own = lower_case(row.property);
    if (own == name || (own.size() == 2 && own.substr(0, 1) == name)) members += class_members(row.ranges);
  }
  return members;
}

/// An escape in a pattern, and the property that it names, if any.
struct Escape {
  std::string_view text;
  std::string_view property;
  bool is_negated = false;
};

Escape escape_at(std::string_view regex) {
  const std::string_view two = regex.substr(0, 2);
  if (two == R"(\d)" || two == R"(\D)") return {two, "Nd", two.back() == 'D'};
  if (!regex.starts_with(R"(\p{)") && !regex.starts_with(R"(\P{)")) return {two};
  const size_t end = regex.find('}');
  if (end == npos) return {two};
  const bool has_caret = regex[3] == '^';
  const size_t start = has_caret ? 4 : 3;
  return {regex.substr(0, end + 1), regex.substr(start, end - start), has_caret != (two.back() == 'P')};
}

}  // namespace

// A class may stand inside another, so the same form serves in brackets and out of them. That would
// change \w, which Oniguruma reads otherwise inside them, so it is left alone.
std::string with_classes(std::string_view regex, Tables tables) {
  if (tables == Tables::system) return std::string(regex);
  std::string widened;
  for (size_t at = regex.find('\\'); at != npos; at = regex.find('\\')) {
    const Escape escape = escape_at(regex.substr(at));
    const std::string members = newcomers_of(escape.property);
    widened += regex.substr(0, at);
    if (members.empty()) {
      widened += escape.text;
    } else if (escape.is_negated) {
      widened += fmt::format("[{}&&[^{}]]", escape.text, members);
    } else {
      widened += fmt::format("[{}{}]", escape.text, members);
    }
    regex.remove_prefix(at + escape.text.size());
  }
  return widened.append(regex);
}

bool has_recent_character(std::string_view text) {
  static const Pattern recent = [] {
    std::string members;
    for (const Newcomers& row : kNewcomers) members += class_members(row.ranges);
    return Pattern("[" + members + "]");
  }();
  // None has fewer than three bytes.
  return std::ranges::any_of(text, [](unsigned char byte) { return byte >= 0xE0; }) && recent.occurs_in(text);
}

std::string punctuation_class() { return "[" + class_members(kPunctuation) + "]"; }

}  // namespace lockstep::tokenizer
