#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/options.hpp"
#include "model/batch.hpp"
#include "model/source.hpp"
#include "runtime/device.hpp"

namespace lockstep {

struct ModelOptions {
  Device device;
  Numerics numerics = Numerics::native;
  Dtype dtype = Dtype::float32;
  /// The largest batch and token id that it will be given.
  std::int64_t batch_size = 1;
  std::int64_t seq_len = 0;
  std::int32_t largest_id = 0;
  int threads = 1;
  /// Sees each operator that computes, in order. It changes no loss. A trace then runs with no guard.
  std::optional<Tap> tap;
};

class Program;

/// A model in the device's memory.
class Model {
 public:
  Model(const ModelSource& source, const ModelOptions& options);

  /// kLoss: that of each target, given the ids of its row up to its own place.
  Columns score(const Batch& batch);

  /// What was changed in its graph to run on the device.
  const std::vector<std::string>& adaptations() const;

 private:
  Column losses_of(const Batch& batch) const;

  std::string id_;
  ModelOptions options_;
  std::shared_ptr<const Program> program_;
  bool is_guarded_;  ///< It is a trace, which is shown full batches only.
  bool is_checked_ = false;
};

/// A batch size near the fastest. It follows from the options alone, never from the memory that happens to
/// be free, since native results depend on it.
std::int64_t default_batch_size(const ModelSource& source, const ModelOptions& options);

/// Refuses what is known not to fit a model, without loading it.
void check_fit(const ModelSource& source, const ModelOptions& options);

/// The part of that which follows from the vocabulary, whose size some traces show only once loaded.
void check_vocabulary(const std::string& id, std::int64_t vocab_size, const ModelOptions& options);

}  // namespace lockstep
