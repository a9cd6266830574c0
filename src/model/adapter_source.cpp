#include "model/adapter_source.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/escape.hpp"
#include "core/limits.hpp"
#include "weights/adapter.hpp"

namespace lockstep {
namespace {

std::optional<fs::path> find_adapter_config(ModelFiles& files) {
  const bool may_be_whole = files.find("config.json").has_value();
  try {
    return files.find("adapter_config.json");
  } catch (const Error& error) {
    // A cached model must not need a hub that is down, for a file that would not count beside its weights.
    if (error.status() == Status::run_failed && may_be_whole && has_weights(files)) return std::nullopt;
    throw;
  }
}

/// Files may leave out a prefix and a tied head, and a name does not say what a weight is. So the
/// architecture reads the base once by itself, and what it took for what tells the rest.
AdapterBase describe_base(const StoredModel& model, const std::string& id, Architecture architecture,
                          const StoredTensors& adapter) {
  Checkpoint checkpoint(model.weights, id);
  const Blueprint blueprint = architecture(model.config, checkpoint);
  const Weight& embedding = blueprint.weights.at("token_embedding");
  const Weight& head = blueprint.weights.at("head");

  // transformers has had both names for GPT-NeoX's head.
  const auto has_older_head = [](const auto& entry) {
    return entry.first.starts_with("base_model.model.embed_out.");
  };
  AdapterBase base{
      .head = std::ranges::any_of(adapter, has_older_head) ? "embed_out.weight" : "lm_head.weight",
      .tied = head.identity() == embedding.identity() && model.config.flag("tie_word_embeddings", true),
      .inputs_first = blueprint.inputs_first};
  base.weights.emplace(base.head, head);
  for (const auto& [stored, weight] : model.weights) {
    const std::string bare =
        stored.starts_with(checkpoint.prefix()) ? stored.substr(checkpoint.prefix().size()) : stored;
    if (bare == "lm_head.weight" || bare == "embed_out.weight") continue;
    const std::string name = checkpoint.prefix() + bare;
    base.weights.emplace(name, weight);
    if (weight.identity() == embedding.identity()) base.embedding = name;
    for (const auto& [role, taken] : blueprint.weights) {
      if (role.ends_with("_embedding") && taken.identity() == weight.identity()) base.tables.insert(name);
    }
  }
  if (base.embedding.empty()) throw bad_input("Adapters are not implemented for a model such as {}.", id);
  return base;
}

}  // namespace

std::optional<AdapterSource> AdapterSource::find(ModelFiles& files, const Observer& observer) {
  const auto path = find_adapter_config(files);
  if (!path) return std::nullopt;
  if (has_weights(files) && !has_adapter_weights(files)) {
    observer.note(
        fmt::format("{} has an adapter_config.json but no adapter's weights, as after a merge. Its model is "
                    "scored alone.",
                    files.id()));
    return std::nullopt;
  }
  return AdapterSource(files, parse_adapter_config(read_file(*path, kLargestList), path->string()));
}

std::string AdapterSource::base() const {
  const std::string& id = config_.base;
  if (id.empty()) throw bad_input("{} does not name its base. Pass --adapter-base MODEL.", files_.id());
  if (printable(id) != id || (!is_there(id) && !is_hub_id(id))) {
    throw bad_input("The base of {} is {}, which is neither here nor a hub id. Pass --adapter-base MODEL.",
                    files_.id(), printable(id));
  }
  return is_there(id) || config_.revision.empty() ? id : id + "@" + printable(config_.revision);
}

TokenizerFiles AdapterSource::tokenizer() {
  if (const auto own = find_tokenizer(files_)) return *own;
  if (!files_.find("tokenizer_config.json")) return {};
  throw bad_input(
      "{} has a tokenizer of its own, but no tokenizer.json, tokenizer.model or vocab.json. Pass "
      "--tokenizer.",
      files_.id());
}

StoredModel AdapterSource::apply(const StoredModel& base, const std::string& base_id,
                                 Architecture architecture) {
  const StoredTensors tensors = read_adapter_weights(files_);
  const AdapterBase described = describe_base(base, base_id, architecture, tensors);
  Weights weights = apply_adapter(described, config_, tensors, files_.id());
  nlohmann::json config = base.config.raw();
  config["vocab_size"] = weights.at(described.embedding).rows();
  std::optional<QuantizedActivations> activations = base.activations;
  if (activations && !activations->inputs.empty())
    activations->obstacle =
        "Its base rounds the inputs of its layers, and an adapter takes them as they were.";
  return {Field(std::move(config), "config.json of " + base_id), std::move(weights), std::move(activations)};
}

}  // namespace lockstep
