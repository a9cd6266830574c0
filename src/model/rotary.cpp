#include "model/rotary.hpp"

#include <numbers>

#include "core/portable_math.hpp"
#include "model/blueprint.hpp"
#include "model/settings.hpp"

namespace lockstep {
namespace {

double positive(const Field& field) {
  if (field.number() <= 0) throw field.error("must be above 0");
  return field.number();
}

/// Llama 3 slows the waves that are long beside the context it was first trained on, keeps the short ones,
/// and blends those between.
float llama3_frequency(float frequency, const Field& rope, const Field& config) {
  const auto factor = static_cast<float>(positive(rope["factor"]));
  const double low = positive(rope["low_freq_factor"]);
  const double high = positive(rope["high_freq_factor"]);
  if (high <= low) throw rope["high_freq_factor"].error("must be above low_freq_factor");
  constexpr std::string_view key = "original_max_position_embeddings";
  const double context = positive(config.find(key) ? config[key] : rope[key]);

  const float wavelength = 1 / frequency * static_cast<float>(2 * std::numbers::pi);
  if (wavelength < static_cast<float>(context / high)) return frequency;
  if (wavelength > static_cast<float>(context / low)) return frequency / factor;
  const float kept = (1 / wavelength * static_cast<float>(context) - static_cast<float>(low)) /
                     static_cast<float>(high - low);
  return (1 - kept) * frequency / factor + kept * frequency;
}

/// The name of the scaling. A key that it does not read is refused.
std::string scaling_of(const std::optional<Field>& rope) {
  if (!rope) return "default";
  const auto field = rope->find("rope_type") ? rope->find("rope_type") : rope->find("type");
  std::string type = field ? field->string() : "default";
  std::vector<std::string_view> keys = {"partial_rotary_factor", "rope_theta", "rope_type", "type"};
  if (type == "llama3") {
    keys.insert(keys.end(),
                {"factor", "high_freq_factor", "low_freq_factor", "original_max_position_embeddings"});
  } else if (type == "linear") {
    keys.emplace_back("factor");
  } else if (type != "default") {
    throw not_implemented(*field);
  }
  rope->allow_only(keys);
  return type;
}

}  // namespace

std::vector<double> inverse_frequencies(const Field& config, std::int64_t head_width,
                                        const RotaryKeys& keys) {
  if (config.flag("rope_interleaved", false)) throw not_implemented(config["rope_interleaved"]);
  // transformers 4 has the base beside rope_scaling, and 5 has all of it in rope_parameters. This reads them
  // in the order in which transformers 5 does.
  std::optional<Field> rope = config.find("rope_scaling");
  if (!rope || rope->members().empty()) rope = config.find("rope_parameters");
  const std::string scaling = scaling_of(rope);
  const auto find = [&](std::string_view key, std::string_view older) {
    return rope && rope->find(key) ? rope->find(key) : config.find(older);
  };

  const auto share = find("partial_rotary_factor", keys.share);
  if (share && share->number() != 1 && (keys.default_share == 1 || positive(*share) > 1))
    throw not_implemented(*share);
  const auto width = static_cast<std::int64_t>(head_width * (share ? share->number() : keys.default_share));
  if (width == 0 || width % 2 != 0) {
    throw config.error(
        fmt::format("turns {} values of a head_dim of {}, and rotary positions need one or more pairs", width,
                    head_width));
  }

  const auto given_base = find("rope_theta", keys.base);
  const auto base = static_cast<float>(given_base ? positive(*given_base) : 10000);
  std::vector<double> frequencies;
  for (std::int64_t i = 0; i < width; i += 2) {
    float frequency =
        1 / static_cast<float>(portable::pow(base, static_cast<float>(i) / static_cast<float>(width)));
    if (scaling == "linear") frequency /= static_cast<float>(positive((*rope)["factor"]));
    if (scaling == "llama3") frequency = llama3_frequency(frequency, *rope, config);
    frequencies.push_back(frequency);
  }
  // Not a key of transformers: it is for formats that keep a scaling only as its outcome.
  if (const auto list = config.find("rope_divisors")) {
    const std::vector<Field> divisors = list->items();
    if (divisors.size() != frequencies.size()) throw list->error("must have one number for each frequency");
    for (size_t i = 0; i < divisors.size(); ++i)
      frequencies[i] = static_cast<float>(frequencies[i]) / static_cast<float>(positive(divisors[i]));
  }
  return frequencies;
}

}  // namespace lockstep
