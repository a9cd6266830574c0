#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/options.hpp"
#include "model/scorer.hpp"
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

/// A model in the device's memory, which it holds for as long as `score` lives.
struct Model {
  Scorer score;
  std::vector<std::string> adaptations;  ///< What was changed in its graph to run on the device.
};

/// A batch size near the fastest. It follows from the options alone, never from the memory that happens to
/// be free, since native results depend on it.
std::int64_t default_batch_size(const ModelSource& source, const ModelOptions& options);

/// Refuses what is known not to fit a model, without loading it.
void check_fit(const ModelSource& source, const ModelOptions& options);

Model load_model(const ModelSource& source, const ModelOptions& options);

}  // namespace lockstep
