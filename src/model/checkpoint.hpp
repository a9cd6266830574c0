#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/safetensors.hpp"

namespace lockstep {

/// The tensors of a model's files, handed out by name with their shapes checked.
class Checkpoint {
 public:
  using Shape = std::vector<std::int64_t>;

  /// `model` names it in messages.
  Checkpoint(StoredTensors tensors, std::string model);

  /// Removes `prefix` from the names that have it.
  void strip_prefix(std::string_view prefix);
  bool has(const std::string& name) const { return tensors_.contains(name); }
  StoredTensor take(const std::string& name, const Shape& shape);
  /// One tensor for each layer. `pattern` has "{}" in place of the layer's number.
  std::vector<StoredTensor> take_layers(std::int64_t layers, std::string_view pattern, const Shape& shape);
  /// The output layer: `name` where the files hold one, and otherwise the embedding if it may be `tied`.
  StoredTensor take_head(const std::string& name, const StoredTensor& embedding, bool tied);
  /// Refuses any tensor that was not taken, unless its name ends in one of `ignored`.
  void expect_no_more(const std::vector<std::string_view>& ignored) const;

 private:
  StoredTensors tensors_;
  std::set<std::string> taken_;
  std::string model_;
};

}  // namespace lockstep
