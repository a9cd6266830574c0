#pragma once

#include <string>

#include "core/files.hpp"
#include "engine/score.hpp"

namespace lockstep {

struct StoredBaseline {
  Scores scores;
  std::string device;  ///< Where the losses were computed.
  ReusedReport source;
};

/// The baseline's losses from an earlier report, in place of scoring it. `run` is the report in the making,
/// with the baseline's weights digest, the data set, the context and the determinism record filled in.
/// It is bad input if the stored report does not verify, or if scoring could have given other bits.
StoredBaseline read_stored_baseline(const fs::path& path, const Report& run);

/// Refuses a finished report whose subject shows the losses that it took from `path` to be wrong.
void require_own_losses(const Report& report, const fs::path& path);

}  // namespace lockstep
