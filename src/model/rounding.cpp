#include "model/rounding.hpp"

#include <cmath>

#include "core/digest.hpp"
#include "core/names.hpp"
#include "core/random.hpp"

namespace lockstep {

ModelSource with_rounding(ModelSource source, std::optional<Rounding> rounding, std::uint64_t seed) {
  if (!rounding) return source;
  source.rounding = parse_rounding(name_of(*rounding));
  source.rounding_seed = rounding->mode == Rounding::Mode::stochastic ? seed : 0;
  source.weights_digest = sha256(fmt::format("{} rounded to {} with seed {}", source.weights_digest,
                                             name_of(*rounding), source.rounding_seed));
  return source;
}

void round_to_grid(std::span<float> values, Rounding rounding, std::uint64_t seed) {
  const double scale = std::ldexp(1.0, rounding.bits);
  const std::uint64_t tensor = sha256_word(bytes_of(values));
  Random random(Random(seed).next() ^ tensor);
  for (float& value : values) {
    // In float64 all of this is exact, and so is the way back.
    const double steps = value * scale;
    const double below = std::floor(steps);
    const double rest = steps - below;
    const bool up = rounding.mode == Rounding::Mode::stochastic
                        ? random.uniform() < rest
                        : rest > 0.5 || (rest == 0.5 && std::fmod(below, 2) != 0);
    value = static_cast<float>((below + (up ? 1 : 0)) / scale);
  }
}

}  // namespace lockstep
