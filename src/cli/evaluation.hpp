#pragma once

#include <CLI/CLI.hpp>
#include <functional>

#include "lockstep/evaluate.hpp"

/// What `evaluate` and `sweep` have in common.
namespace lockstep::cli {

/// All flags but those that name the models.
void add_evaluation_flags(CLI::App& command, EvaluateOptions& options);

/// Runs `work` with a console that also writes to `log`. It returns the file that it wrote, or on ranks but
/// the first an empty path.
void run_logged(const std::filesystem::path& log,
                const std::function<std::filesystem::path(const Observer&)>& work);

}  // namespace lockstep::cli
