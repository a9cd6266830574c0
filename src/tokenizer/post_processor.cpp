#include "tokenizer/post_processor.hpp"

#include <limits>

#include "tokenizer/component.hpp"

namespace lockstep::tokenizer {
namespace {

/// An id that a component puts before the text, and the place in the file that asks for it.
struct Opening {
  Field place;
  Field id;
};

std::vector<Opening> read_template(const Field& component) {
  component.allow_only({"type", "single", "pair", "special_tokens"});
  std::vector<Opening> openings;
  for (const Field& piece : component["single"].items()) {
    if (piece.find("Sequence")) break;
    const std::string name = piece["SpecialToken"]["id"].string();
    for (const Field& id : component["special_tokens"][name]["ids"].items()) openings.push_back({piece, id});
  }
  return openings;
}

std::vector<Opening> read_openings(const Field& component) {
  const std::string type = component["type"].string();
  if (type == "TemplateProcessing") return read_template(component);
  if (type == "ByteLevel") {  // It changes only offsets.
    component.allow_only({"type", "add_prefix_space", "use_regex", "trim_offsets"});
    return {};
  }
  component.allow_only({"type", "cls", "sep", "add_prefix_space", "trim_offsets"});
  const Field cls = component["cls"];
  if (cls.items().size() != 2) throw cls.error("must be a token and its id");
  return {{cls, cls.items()[1]}};
}

}  // namespace

std::optional<std::int32_t> read_bos(const Field& document) {
  std::optional<std::int32_t> bos;
  for (const Field& component : components(document, "post_processor", "processors",
                                           {"ByteLevel", "RobertaProcessing", "TemplateProcessing"})) {
    for (const auto& [place, id] : read_openings(component)) {
      if (bos) throw place.error("puts a second token before the text. Lockstep reads at most one, the BOS");
      bos = static_cast<std::int32_t>(id.integer(0, std::numeric_limits<std::int32_t>::max()));
    }
  }
  return bos;
}

}  // namespace lockstep::tokenizer
