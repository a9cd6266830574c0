#include "model/model_files.hpp"

#include <fmt/format.h>

#include "core/json.hpp"
#include "model/state_dict.hpp"

namespace lockstep {
namespace {

using TensorReader = StoredTensors (*)(const fs::path&);

struct WeightsFile {
  fs::path path;
  TensorReader read;
  bool is_index = false;
};

std::optional<WeightsFile> find_weights(ModelFiles& files) {
  for (const auto& [name, read] :
       {std::pair<std::string, TensorReader>("model.safetensors", read_safetensors),
        {"pytorch_model.bin", read_state_dict}}) {
    if (const auto single = files.find(name)) return WeightsFile{*single, read};
    if (const auto index = files.find(name + ".index.json")) return WeightsFile{*index, read, true};
  }
  return std::nullopt;
}

StoredTensors read_shards(ModelFiles& files, const Field& index, TensorReader read) {
  std::map<std::string, StoredTensors> shards;
  StoredTensors tensors;
  for (const auto& [name, field] : index["weight_map"].members()) {
    const std::string shard = field.string();
    if (fs::path(shard).filename() != shard) throw field.error("must name a file beside the index");
    if (!shards.contains(shard)) shards[shard] = read(files.file(shard, "Its index lists that shard."));
    if (!shards[shard].contains(name)) throw field.error(fmt::format("is {}, which does not hold it", shard));
    tensors[name] = shards[shard][name];
  }
  return tensors;
}

}  // namespace

ModelFiles::ModelFiles(const std::string& id, bool allow_network, const Observer& observer) : id_(id) {
  if (is_folder(id)) return;
  if (!is_hub_id(id)) throw bad_input("There is no file or folder {}, and it is not a hub id.", id);
  hub_.emplace(id, RepoKind::model, allow_network, observer);
}

std::optional<fs::path> ModelFiles::find(const std::string& name) {
  if (hub_) return hub_->find(name);
  const fs::path path = fs::path(id_) / name;
  return is_there(path) ? std::optional(path) : std::nullopt;
}

fs::path ModelFiles::file(const std::string& name, std::string_view advice) {
  if (hub_) return hub_->file(name);
  if (auto path = find(name)) return *path;
  throw bad_input("{} has no {}. {}", id_, name, advice);
}

bool has_weights(ModelFiles& files) { return find_weights(files).has_value(); }

StoredTensors read_weights(ModelFiles& files) {
  if (const auto found = find_weights(files))
    return found->is_index ? read_shards(files, read_json(found->path), found->read)
                           : found->read(found->path);
  return read_safetensors(files.file(
      "model.safetensors", "Weights must be safetensors or pytorch_model.bin, or shards of either."));
}

StoredTensors read_adapter_weights(ModelFiles& files) {
  const std::string usual = "adapter_model.safetensors";
  if (!files.find(usual)) {
    if (const auto older = files.find("adapter_model.bin")) return read_state_dict(*older);
  }
  return read_safetensors(files.file(usual, "Give the folder that peft's save_pretrained() wrote."));
}

}  // namespace lockstep
