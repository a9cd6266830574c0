#include "model/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/portable_math.hpp"
#include "model/settings.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kFirstContext = "original_max_position_embeddings";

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
  const double context = positive(config.find(kFirstContext) ? config[kFirstContext] : rope[kFirstContext]);

  const float wavelength = 1 / frequency * static_cast<float>(2 * std::numbers::pi);
  if (wavelength < static_cast<float>(context / high)) return frequency;
  if (wavelength > static_cast<float>(context / low)) return frequency / factor;
  const float kept = (1 / wavelength * static_cast<float>(context) - static_cast<float>(low)) /
                     static_cast<float>(high - low);
  return (1 - kept) * frequency / factor + kept * frequency;
}

/// YaRN also slows the long waves and keeps the short ones, but blends by a wave's index. And it makes the
/// turned values larger, at every length.
class Yarn {
 public:
  Yarn(const Field& rope, const Field& config, std::int64_t positions, std::int64_t width, double base) {
    const auto first = config.find(kFirstContext) ? config.find(kFirstContext) : rope.find(kFirstContext);
    const double context = first ? positive(*first) : static_cast<double>(positions);
    factor_ = rope.find("factor") ? positive(rope["factor"]) : static_cast<double>(positions) / context;
    reach = static_cast<std::int64_t>(std::min(factor_ * context, 0x1p28));
    // As in transformers, 0 stands for a number that is not given.
    const auto given = [&](std::string_view key, double fallback) {
      return rope.find(key) && rope[key].number() != 0 ? positive(rope[key]) : fallback;
    };

    const auto growth = [&](double scale) {
      return factor_ <= 1 ? 1 : 0.1 * scale * portable::log(factor_) + 1;
    };
    const double scale = given("mscale", 0);
    const double common_scale = given("mscale_all_dim", 0);
    amplitude = scale != 0 && common_scale != 0 ? growth(scale) / growth(common_scale) : growth(1);
    if (const auto own = rope.find("attention_factor")) amplitude = positive(*own);

    if (base <= 1) throw rope.error("is YaRN, which needs a rope_theta above 1");
    const auto index_that_turns = [&](double times) {
      return static_cast<double>(width) * portable::log(context / (times * 2 * std::numbers::pi)) /
             (2 * portable::log(base));
    };
    const double low = index_that_turns(given("beta_fast", 32));
    const double high = index_that_turns(given("beta_slow", 1));
    const bool truncates = rope.flag("truncate", true);
    low_ = std::max(truncates ? std::floor(low) : low, 0.0);
    high_ = std::min(truncates ? std::ceil(high) : high, static_cast<double>(width - 1));
    if (low_ == high_) high_ += 0.001;
  }

  /// Of the pair `index`, whose plain frequency is 1 / `power`.
  float frequency(std::int64_t index, float power) const {
    const float ramp =
        (static_cast<float>(index) - static_cast<float>(low_)) / static_cast<float>(high_ - low_);
    const float kept = 1 - std::clamp(ramp, 0.0F, 1.0F);
    return 1 / (static_cast<float>(factor_) * power) * (1 - kept) + 1 / power * kept;
  }

  double amplitude = 1;
  std::int64_t reach = 0;  ///< The positions that it stretches the first context to.

 private:
  double factor_ = 1;
  double low_ = 0;
  double high_ = 0;
};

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
  } else if (type == "dynamic") {
    keys.insert(keys.end(), {"factor", kFirstContext});  // transformers does not read the second.
  } else if (type == "yarn") {
    // Only YaRN's own code reads "finetuned", and only for its dynamic form.
    keys.insert(keys.end(), {"attention_factor", "beta_fast", "beta_slow", "factor", "finetuned", "mscale",
                             "mscale_all_dim", kFirstContext, "truncate"});
  } else if (type != "default") {
    throw not_implemented(*field);
  }
  rope->allow_only(keys);
  return type;
}

}  // namespace

// There is one frequency for each pair of a head's values that turns, rounded to float32 after each step as
// in transformers. The last bit matters, since a position in the thousands multiplies it.
void set_rotary(Blueprint& model, const Field& config, std::int64_t head_width, const RotaryKeys& keys) {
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
  std::optional<Yarn> yarn;
  if (scaling == "yarn") yarn.emplace(*rope, config, model.max_positions, width, base);
  std::vector<double> frequencies;
  for (std::int64_t i = 0; i < width; i += 2) {
    const auto power =
        static_cast<float>(portable::pow(base, static_cast<float>(i) / static_cast<float>(width)));
    float frequency = yarn ? yarn->frequency(i / 2, power) : 1 / power;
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
  model.settings["inverse_frequencies"] = std::move(frequencies);
  if (yarn) {
    model.settings["rotary_amplitude"] = yarn->amplitude;
    model.max_positions = std::max(model.max_positions, yarn->reach);
  }
  // It changes nothing up to there. Beyond, transformers' result depends on the longest input so far.
  if (scaling == "dynamic")
    model.limit = "its max_position_embeddings, beyond which dynamic rope scaling is not implemented";
}

}  // namespace lockstep
