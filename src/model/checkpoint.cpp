#include "model/checkpoint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"

namespace lockstep {

Checkpoint::Checkpoint(StoredTensors tensors, std::string model)
    : tensors_(std::move(tensors)), model_(std::move(model)) {}

void Checkpoint::strip_prefix(std::string_view prefix) {
  StoredTensors stripped;
  for (auto& [name, tensor] : tensors_) {
    const std::string bare = name.starts_with(prefix) ? name.substr(prefix.size()) : name;
    if (!stripped.emplace(bare, std::move(tensor)).second) {
      throw bad_input("{} holds {} both with and without the prefix {}", model_, bare, prefix);
    }
  }
  tensors_ = std::move(stripped);
}

StoredTensor Checkpoint::take(const std::string& name, const Shape& shape) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    throw bad_input("{} lacks the weight {}, which its config.json needs.", model_, name);
  const StoredTensor& tensor = found->second;
  if (tensor.shape != shape) {
    throw bad_input("{}: the weight {} has the shape {}, and config.json needs {}.", model_, name,
                    tensor.shape, shape);
  }
  if (tensor.dtype != "F32" && tensor.dtype != "F16" && tensor.dtype != "BF16" && tensor.dtype != "F64") {
    throw bad_input("{}: the weight {} is stored as {}. Save the model in F32, F16, BF16 or F64.", model_,
                    name, tensor.dtype);
  }
  taken_.insert(name);
  return tensor;
}

std::vector<StoredTensor> Checkpoint::take_layers(std::int64_t layers, std::string_view pattern,
                                                  const Shape& shape) {
  std::vector<StoredTensor> tensors;
  // NOLINTNEXTLINE(performance-inefficient-vector-operation): `layers` is not yet known to be sane.
  for (std::int64_t i = 0; i < layers; ++i)
    tensors.push_back(take(fmt::format(fmt::runtime(pattern), i), shape));
  return tensors;
}

StoredTensor Checkpoint::take_head(const std::string& name, const StoredTensor& embedding, bool tied) {
  if (tied && !has(name)) return embedding;
  const StoredTensor head = take(name, embedding.shape);
  return head.dtype == embedding.dtype && head.bytes == embedding.bytes ? embedding : head;
}

void Checkpoint::expect_no_more(const std::vector<std::string_view>& ignored) const {
  for (const auto& entry : tensors_) {
    const std::string& name = entry.first;
    if (taken_.contains(name) || std::ranges::any_of(ignored, [&](auto end) { return name.ends_with(end); }))
      continue;
    throw bad_input(
        "{} holds the weight {}, which its config.json has no place for. Do the two belong together?", model_,
        name);
  }
}

}  // namespace lockstep
