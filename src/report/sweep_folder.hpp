#pragma once

#include <vector>

#include "core/files.hpp"

/// A sweep's folder: a report folder for each subject, and sweep.json, which lists them.
namespace lockstep {

inline constexpr int kSweepFormat = 1;
inline constexpr const char* kSweepFileName = "sweep.json";
inline constexpr const char* kSweepJunitName = "sweep.junit.xml";

/// Whether a REPORT argument is a sweep's folder or its sweep.json.
bool is_sweep(const fs::path& path);

/// For such a path, the folder.
fs::path sweep_folder(const fs::path& path);

/// The reports that a REPORT argument stands for: a sweep's, or the one that it is. A relative path is looked
/// up under `root`, and stays relative.
std::vector<fs::path> reports_in(const fs::path& path, const fs::path& root = {});

}  // namespace lockstep
