#pragma once

#include <optional>
#include <string>

#include "model/blueprint.hpp"
#include "model/model_files.hpp"
#include "weights/adapter_config.hpp"
#include "weights/quantized/activations.hpp"

namespace lockstep {

/// What the files of a built-in model hold, whatever their format.
struct StoredModel {
  Field config;
  Weights weights;
  std::optional<QuantizedActivations> activations;
};

/// A PEFT adapter in a folder or on the hub.
class AdapterSource {
 public:
  /// Nothing if the files hold no adapter. They must outlive it.
  static std::optional<AdapterSource> find(ModelFiles& files, const Observer& observer);

  /// The path or the hub id that its config gives for its base.
  std::string base() const;
  /// Its own tokenizer, or no files where it has none.
  TokenizerFiles tokenizer();
  /// The base with the adapter on it.
  StoredModel apply(const StoredModel& base, const std::string& base_id, Architecture architecture);

 private:
  AdapterSource(ModelFiles& files, AdapterConfig config) : files_(files), config_(std::move(config)) {}

  ModelFiles& files_;
  AdapterConfig config_;
};

}  // namespace lockstep
