#include "model/settings.hpp"

#include <map>

namespace lockstep {

std::int64_t config_size(const Field& config, std::string_view key, std::int64_t fallback) {
  const auto field = config.find(key);
  return field ? field->integer(1, std::int64_t{1} << 28) : fallback;
}

double config_epsilon(const Field& config, std::string_view key, double fallback) {
  const auto field = config.find(key);
  if (field && field->number() < 0) throw field->error("must be 0 or more");
  return field ? field->number() : fallback;
}

std::string config_activation(const Field& config, std::string_view key, const std::string& fallback) {
  // transformers has several names for the tanh form of GELU, which differ only in rounding.
  static const std::map<std::string, std::string> known = {
      {"gelu", "gelu"},          {"gelu_fast", "gelu_tanh"},
      {"gelu_new", "gelu_tanh"}, {"gelu_pytorch_tanh", "gelu_tanh"},
      {"relu", "relu"},          {"silu", "silu"},
      {"swish", "silu"}};
  const auto field = config.find(key);
  if (!field) return fallback;
  const auto found = known.find(field->string());
  if (found == known.end()) throw not_implemented(*field);
  return found->second;
}

Error not_implemented(const Field& option) {
  return option.error(fmt::format("is {}, which is not implemented", option.excerpt()));
}

}  // namespace lockstep
