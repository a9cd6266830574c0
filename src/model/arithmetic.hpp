#pragma once

#include <string>

#include "model/source.hpp"

/// Which version of the exact arithmetic a model needs, and which it would be better off with.
namespace lockstep {

/// The lowest that can run it. A TorchScript file shows what it needs only when it is lowered, and counts
/// as 1.
int least_arithmetic(const ModelSource& model);

/// Refuses a version that cannot run it.
void require_arithmetic(const ModelSource& model, int version);

/// Whether version 2 would score windows of this length much faster than version 1, on that path of kernels.
bool gains_by_version_2(const ModelSource& model, std::int64_t seq_len, const std::string& path);

}  // namespace lockstep
