#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/json.hpp"

/// The settings of config.json that several architectures have.
namespace lockstep {

/// A size from config.json, or transformers' default where it is absent.
std::int64_t config_size(const Field& config, std::string_view key, std::int64_t fallback);

/// The same for a norm's epsilon.
double config_epsilon(const Field& config, std::string_view key, double fallback);

/// The activation that config.json names, as activation.torchscript spells it.
std::string config_activation(const Field& config, std::string_view key, const std::string& fallback);

/// Bad input: an option of config.json, and its value.
Error not_implemented(const Field& option);

}  // namespace lockstep
