#pragma once

#include "lockstep/options.hpp"
#include "weights/weight.hpp"

namespace lockstep {

/// The weight on a grid. Nearest breaks ties to even. Stochastic rounds up with the probability that leaves
/// no bias, by a draw that depends on the seed, the weight's values and the index alone. So it does not
/// matter how a file names, orders or shares its tensors.
Weight rounded(const Weight& weight, Rounding rounding, std::uint64_t seed);

}  // namespace lockstep
