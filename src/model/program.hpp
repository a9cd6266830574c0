#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <functional>
#include <set>

#include "model/logits.hpp"
#include "model/model.hpp"

namespace lockstep {

/// A model's graph on its device. It runs in TorchScript's plain interpreter, which never profiles,
/// specialises or fuses.
class Program {
 public:
  Program(const ModelSource& source, const ModelOptions& options);

  const std::vector<std::string>& adaptations() const { return adaptations_; }

  /// Does `work` on a batch in the modes that this model runs in. A failure becomes an Error that names the
  /// model. All calls below belong inside it.
  void attempt(const Batch& batch, const std::function<void()>& work) const;

  /// Refuses a model that does not give a row of logits for each token.
  Logits predict(const Batch& batch) const;
  /// The batch's targets as a vector on the device.
  at::Tensor targets_of(const Batch& batch) const { return on_device(batch.targets); }

 private:
  void load(const ModelSource& source);
  at::Tensor on_device(std::span<const std::int32_t> tokens) const;
  void check_shape(at::IntArrayRef logits, at::IntArrayRef ids) const;
  Error explain(const std::exception& error, const Batch& batch) const;

  std::string id_;
  bool is_file_;
  ModelOptions options_;
  /// Weights that are read from their mapping as they are used. No loss of other weights may get out.
  std::vector<std::shared_ptr<const MappedFile>> mapped_;
  std::set<std::int64_t> tables_;  ///< The sizes of its embedding tables.
  std::shared_ptr<lowering::Operators> exact_;
  std::vector<std::string> adaptations_;
  std::shared_ptr<torch::jit::Graph> graph_;  ///< It keeps alive what the code points to.
  torch::jit::Code code_;
};

}  // namespace lockstep
