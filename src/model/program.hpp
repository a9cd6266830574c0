#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <functional>
#include <set>

#include "model/graph.hpp"
#include "model/logits.hpp"
#include "model/model.hpp"

namespace lockstep {

/// A model's graph on its device. It runs in TorchScript's plain interpreter, which never profiles,
/// specialises or fuses.
class Program {
 public:
  Program(const ModelSource& source, const ModelOptions& options, Part part = Part::whole);

  /// All but the vocabulary.
  const ModelTraits& traits() const { return traits_; }
  at::Device device() const { return {options_.device.name()}; }

  /// Does `work` on a batch in the modes that this model runs in. A failure becomes an Error that names the
  /// model. All calls below belong inside it.
  void attempt(const Batch& batch, const std::function<void()>& work) const;

  /// On the device: the batch's ids as a matrix, and its targets as a vector.
  at::Tensor ids_of(const Batch& batch) const {
    return on_device(batch.ids).view({batch.rows(), batch.seq_len});
  }
  at::Tensor targets_of(const Batch& batch) const { return on_device(batch.targets); }

  c10::IValue run(const at::Tensor& input) const;
  /// From ids, or for a head from its rows. Refuses a model that does not give a row of logits for each
  /// token.
  Logits predict(const at::Tensor& input) const;

 private:
  void load(const ModelSource& source, Part part);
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
  ModelTraits traits_;
  std::shared_ptr<torch::jit::Graph> graph_;  ///< It keeps alive what the code points to.
  torch::jit::Code code_;
};

}  // namespace lockstep
