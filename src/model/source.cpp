#include "model/source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/digest.hpp"
#include "core/names.hpp"
#include "hub/hub.hpp"
#include "model/archive.hpp"
#include "model/gguf_files.hpp"
#include "model/settings.hpp"
#include "weights/gguf/model.hpp"
#include "weights/gguf/vocabulary.hpp"
#include "weights/rounding.hpp"

namespace lockstep {
namespace {

/// The files of a Hugging Face model, in a folder or on the hub.
class ModelFiles {
 public:
  ModelFiles(const std::string& id, bool allow_network, const Observer& observer) : id_(id) {
    if (is_folder(id)) return;
    if (!is_hub_id(id)) throw bad_input("There is no file or folder {}, and it is not a hub id.", id);
    hub_.emplace(id, RepoKind::model, allow_network, observer);
  }

  std::optional<fs::path> find(const std::string& name) {
    if (hub_) return hub_->find(name);
    const fs::path path = fs::path(id_) / name;
    return is_there(path) ? std::optional(path) : std::nullopt;
  }

  fs::path file(const std::string& name, std::string_view advice) {
    if (hub_) return hub_->file(name);
    if (auto path = find(name)) return *path;
    throw bad_input("{} has no {}. {}", id_, name, advice);
  }

  std::string revision() { return hub_ ? hub_->commit() : ""; }

 private:
  std::string id_;
  std::optional<HubRepo> hub_;
};

StoredTensors read_shards(ModelFiles& files, const Field& index) {
  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const auto& [name, field] : index["weight_map"].members()) {
    const std::string shard = field.string();
    if (fs::path(shard).filename() != shard) throw field.error("must name a file beside the index");
    if (!shards.contains(shard))
      shards[shard] = read_safetensors(files.file(shard, "Its index lists that shard."));
    if (!shards[shard].contains(name)) throw field.error(fmt::format("is {}, which does not hold it", shard));
    tensors[name] = shards[shard][name];
  }
  return tensors;
}

StoredTensors read_weights(ModelFiles& files) {
  const std::string single = "model.safetensors";
  if (!files.find(single)) {
    if (const auto index = files.find(single + ".index.json")) return read_shards(files, read_json(*index));
  }
  return read_safetensors(
      files.file(single, "Weights must be safetensors, as save_pretrained() writes them."));
}

using Architecture = Blueprint (*)(const Field&, Checkpoint&);

Architecture find_architecture(const Field& config) {
  static const std::map<std::string, Architecture> built_in = {
      {"gpt2", gpt2_blueprint},     {"gpt_neox", neox_blueprint}, {"llama", llama_blueprint},
      {"mistral", llama_blueprint}, {"qwen2", llama_blueprint},   {"qwen3", llama_blueprint}};
  if (!config.flag("is_causal", true)) throw not_implemented(config["is_causal"]);
  if (const auto quantized = config.find("quantization_config")) throw quantized->error("is not implemented");
  const Field type = config["model_type"];
  if (const auto found = built_in.find(type.string()); found != built_in.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(built_in.size());
  for (const auto& entry : built_in) names.push_back(entry.first);
  throw type.error(
      fmt::format("is {}, which is not built in ({}). Export the model with scripts/export_torchscript.py",
                  type.excerpt(), fmt::join(names, ", ")));
}

std::optional<std::int64_t> start_token(const Field& config) {
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    const auto field = config.find(key);
    if (field && !field->is_array()) return field->integer();
    if (field && !field->items().empty()) return field->items().front().integer();
  }
  return std::nullopt;
}

void open_file(ModelSource& source, bool needs_tokenizer) {
  const MappedFile& file = *source.files.emplace_back(std::make_shared<MappedFile>(source.id));
  source.weights_digest = torchscript_digest(file);
  if (has_extra(file, "lockstep.json")) {
    const Field limits = extra_json(file, "lockstep.json");
    limits["format"].integer(1, 1);
    source.vocab_size = limits["vocab_size"].integer(1, std::int64_t{1} << 28);
    if (const auto most = limits.find("max_positions")) source.max_positions = most->integer();
    source.start_token = start_token(limits);
  }
  if (!needs_tokenizer || !source.tokenizer.empty()) return;
  if (!has_extra(file, "tokenizer.json")) {
    throw bad_input("{} holds no tokenizer. Pass --tokenizer tokenizer.json.", source.id);
  }
  source.tokenizer = source.id;
}

void describe_blueprint(ModelSource& source, const Field& config, int threads) {
  const Blueprint& blueprint = source.blueprint.value();
  source.weights_digest = blueprint_digest(blueprint, threads);
  source.vocab_size = blueprint.vocab_size;
  source.max_positions = blueprint.max_positions;
  source.start_token = start_token(config);
}

void open_folder(ModelSource& source, const SourceOptions& options, const Observer& observer) {
  ModelFiles files(source.id, options.allow_network, observer);
  const Field config = read_json(files.file("config.json", "Give the folder that save_pretrained() wrote."));
  const Architecture architecture = find_architecture(config);
  if (options.needs_tokenizer && source.tokenizer.empty()) {
    source.tokenizer = files.file("tokenizer.json", "Pass --tokenizer, or token ids as the --data.");
  }
  Weights weights;
  for (const auto& [name, tensor] : read_weights(files)) {
    if (std::ranges::count(source.files, tensor.file) == 0) source.files.push_back(tensor.file);
    weights.emplace(name, tensor);
  }
  Checkpoint checkpoint(std::move(weights), source.id);
  source.blueprint = architecture(config, checkpoint);
  source.revision = files.revision();
  describe_blueprint(source, config, options.threads);
}

void open_gguf(ModelSource& source, const GgufFiles& found, const SourceOptions& options) {
  auto [config, weights] = gguf::translate(found.container);
  source.files = found.container.files;
  source.revision = found.revision;
  if (options.needs_tokenizer && source.tokenizer.empty()) source.tokenizer = source.files.front()->path();
  Checkpoint checkpoint(std::move(weights), source.id);
  source.blueprint = find_architecture(config)(config, checkpoint);
  describe_blueprint(source, config, options.threads);
}

}  // namespace

Field read_tokenizer_file(const fs::path& path) {
  if (!gguf::is_gguf(path)) return read_json(path);
  return gguf::tokenizer_document(gguf::read_file_alone(path).metadata, path.string());
}

Field ModelSource::read_tokenizer() const {
  return !blueprint && tokenizer == id ? extra_json(*files.front(), "tokenizer.json")
                                       : read_tokenizer_file(tokenizer);
}

fs::path tokenizer_file(const fs::path& path) { return is_folder(path) ? path / "tokenizer.json" : path; }

ModelSource open_model(const std::string& id, const SourceOptions& options, const Observer& observer) {
  ModelSource source{.id = id, .tokenizer = tokenizer_file(options.tokenizer)};
  if (const auto found = find_gguf(id, options.allow_network, observer)) {
    open_gguf(source, *found, options);
  } else if (is_file(id)) {
    open_file(source, options.needs_tokenizer);
  } else {
    open_folder(source, options, observer);
  }
  return source;
}

ModelSource with_rounding(ModelSource source, std::optional<Rounding> rounding, std::uint64_t seed) {
  if (!rounding) return source;
  source.rounding = parse_rounding(name_of(*rounding));
  source.rounding_seed = rounding->mode == Rounding::Mode::stochastic ? seed : 0;
  source.weights_digest = sha256(fmt::format("{} rounded to {} with seed {}", source.weights_digest,
                                             name_of(*rounding), source.rounding_seed));
  if (source.blueprint) {
    change_weights(*source.blueprint,
                   [&](const Weight& weight) { return rounded(weight, *rounding, source.rounding_seed); });
  }
  return source;
}

}  // namespace lockstep
