#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/safetensors.hpp"
#include "hub/hub.hpp"
#include "tokenizer/saved.hpp"

namespace lockstep {

/// The files of a Hugging Face model or adapter, in a folder or on the hub.
class ModelFiles {
 public:
  ModelFiles(const std::string& id, bool allow_network, const Observer& observer);

  const std::string& id() const { return id_; }
  std::optional<fs::path> find(const std::string& name);
  /// One that must be there.
  fs::path file(const std::string& name, std::string_view advice);
  std::string revision() { return hub_ ? hub_->commit() : ""; }

 private:
  std::string id_;
  std::optional<HubRepo> hub_;
};

/// Whether there are a whole model's weights.
bool has_weights(ModelFiles& files);
bool has_adapter_weights(ModelFiles& files);

/// A model's tensors, from one file or from shards. Safetensors come before PyTorch's own files.
StoredTensors read_weights(ModelFiles& files, const Field& config, const Observer& observer);
StoredTensors read_adapter_weights(ModelFiles& files);

std::optional<TokenizerFiles> find_tokenizer(ModelFiles& files);

}  // namespace lockstep
