#pragma once

#include <cstdint>
#include <string_view>

#include "core/json.hpp"
#include "model/blueprint.hpp"

namespace lockstep {

/// Where a family's config.json had its rotary settings before transformers 5.
struct RotaryKeys {
  std::string_view base = "rope_theta";
  std::string_view share = "partial_rotary_factor";
  /// The share of a head that turns, where the config does not say. A family whose default is 1 takes no
  /// other.
  double default_share = 1;
};

/// Gives a model the settings that rotary.torchscript reads, and changes its limit where the scaling does.
void set_rotary(Blueprint& model, const Field& config, std::int64_t head_width, const RotaryKeys& keys = {});

}  // namespace lockstep
