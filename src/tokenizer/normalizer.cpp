#include "tokenizer/normalizer.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tokenizer/component.hpp"
#include "tokenizer/unicode.hpp"

namespace lockstep::tokenizer {
namespace {

Normalizer::Step read_nfc(const Field& component, CanonicalForm& form) {
  component.allow_only({"type"});
  form.add({"nfc"});
  return [](std::string_view text, bool) { return to_nfc(text); };
}

Normalizer::Step read_prepend(const Field& component, CanonicalForm& form) {
  component.allow_only({"type", "prepend"});
  const std::string prefix = component["prepend"].string();
  form.add({"prepend", prefix});
  return [prefix](std::string_view text, bool continued) {
    return (text.empty() || continued ? std::string() : std::string(prefix)).append(text);
  };
}

/// `growth` is how many times longer the steps so far can make a text.
Normalizer::Step read_replace(const Field& component, CanonicalForm& form, std::size_t& growth) {
  component.allow_only({"type", "pattern", "content"});
  const Field pattern = component["pattern"];
  const auto literal = pattern.find("String");
  if (!literal || literal->string().empty()) {
    throw not_implemented(pattern, "Replace with a String that is not empty");
  }
  pattern.allow_only({"String"});
  const std::string from = literal->string();
  const std::string to = component["content"].string();
  constexpr std::size_t kMostGrowth = 64;
  growth *= std::max<std::size_t>((to.size() + from.size() - 1) / from.size(), 1);
  if (growth > kMostGrowth)
    throw component.error(
        fmt::format("can make a text longer than the limit of {} times its length", kMostGrowth));
  form.add({"replace_string", from, to});
  return [from, to](std::string_view text, bool) { return replace_all(text, from, to); };
}

}  // namespace

Normalizer::Normalizer(const Field& document, CanonicalForm& form) {
  std::size_t growth = 1;
  for (const Field& component :
       components(document, "normalizer", "normalizers", {"NFC", "Prepend", "Replace"})) {
    const std::string type = component["type"].string();
    if (type == "NFC") {
      steps_.push_back(read_nfc(component, form));
    } else if (type == "Prepend") {
      steps_.push_back(read_prepend(component, form));
    } else {
      steps_.push_back(read_replace(component, form, growth));
    }
  }
}

std::string Normalizer::normalize(std::string_view text, bool continued) const {
  std::string normalized(text);
  for (const Step& step : steps_) normalized = step(normalized, continued);
  return normalized;
}

}  // namespace lockstep::tokenizer
