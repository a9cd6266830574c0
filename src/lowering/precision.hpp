#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <set>
#include <string>
#include <vector>

namespace lockstep::lowering {

/// A row of an exact product has one scale. That keeps 22 bits of its largest values, and few of the others
/// if one channel is a million times their size. A float has a scale for each value, so a model can be like
/// that and work. This finds the layers where it happens, by setting a sample of each product against
/// float64.
class PrecisionWatch {
 public:
  /// The rows of a layer's weights, and of its inputs, that are sampled.
  static constexpr std::int64_t kWeightRows = 8;
  static constexpr std::int64_t kInputRows = 32;

  /// Names the layer that has these weights, or a view of them. It must come before the lowering.
  void name(const at::Tensor& weights, std::string name);
  /// That name, or else one made of the layer's place in its graph.
  std::string name_of(const at::Tensor& weights, std::size_t place) const;

  void turn(bool is_on) { is_on_ = is_on; }
  bool is_on() const { return is_on_; }
  bool wants(const std::string& layer) const { return is_on_ && !seen_.contains(layer); }

  /// `product` is what the exact kernels made of those rows.
  void see(const std::string& layer, const at::Tensor& inputs, const at::Tensor& weights,
           const at::Tensor& product);

  /// In the order in which they ran.
  const std::vector<std::string>& coarse_layers() const { return coarse_; }

 private:
  std::map<const void*, std::string> names_;
  bool is_on_ = false;
  std::set<std::string> seen_;
  std::vector<std::string> coarse_;
};

}  // namespace lockstep::lowering
