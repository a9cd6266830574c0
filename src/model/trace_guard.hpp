#pragma once

#include <string_view>

#include "model/model.hpp"

namespace lockstep {

inline constexpr std::string_view kBakedShapeAdvice =
    "If it was traced at another shape, pass that one as --batch-size and --seq-len, or trace it again.";

/// A trace can have its example's batch size or length baked in, and then give wrong losses of the right
/// shape. The guarded scorer shows the trace one shape only, by filling short batches up. On the first batch
/// it checks that a token's loss depends on nothing but the tokens up to it, and refuses the model otherwise.
Scorer guard_trace(Scorer score, const std::string& id, const ModelOptions& options);

}  // namespace lockstep
