#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "model/source.hpp"

namespace lockstep {

/// The model whose weights are those of `source` after rounding, with a digest of its own.
ModelSource with_rounding(ModelSource source, std::optional<Rounding> rounding, std::uint64_t seed);

/// Rounds in place. Nearest breaks ties to even. Stochastic rounds up with the probability that leaves no
/// bias, by a draw that depends on the seed, the tensor's values and the index alone. So it does not matter
/// how a file names, orders or shares its tensors.
void round_to_grid(std::span<float> values, Rounding rounding, std::uint64_t seed);

}  // namespace lockstep
