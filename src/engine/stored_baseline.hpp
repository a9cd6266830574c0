#pragma once

#include <string>

#include "core/files.hpp"
#include "engine/score.hpp"

namespace lockstep {

struct StoredBaseline {
  Scores scores;
  std::string device;  ///< Where the losses were computed.
};

/// The baseline's losses from an earlier report, in place of scoring it. `run` is the report in the making,
/// with the baseline's weights digest, the data set, the context and the determinism record filled in.
/// It is bad input if the stored report is damaged, or if scoring could have given other bits.
StoredBaseline read_stored_baseline(const fs::path& path, const Report& run, const WindowPlan& plan);

}  // namespace lockstep
