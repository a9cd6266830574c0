#pragma once

#include <functional>
#include <vector>

#include "core/files.hpp"

namespace lockstep {

/// Inside a folder of results, where the earlier ones wait while a run is on, and stay if it fails.
inline constexpr const char* kPreviousName = ".previous";

/// The results that one run puts into a folder. From its start until publish(), the folder has none, so a run
/// that fails or is killed leaves no earlier verdict to be taken for its own.
class Publication {
 public:
  /// Given a folder, the files that a run of this kind may have written there. The first is the one that
  /// programs read.
  using Names = std::function<std::vector<fs::path>(const fs::path&)>;

  /// Moves the earlier results into kPreviousName. All else in the folder is left alone.
  Publication(const fs::path& folder, Names names);
  Publication(const fs::path& folder, const std::vector<fs::path>& names);
  /// For a result of one file.
  explicit Publication(const fs::path& file) : Publication(file.parent_path(), {file.filename()}) {}

  /// Where a path to the folder, or to a file of its earlier results, leads now. Any other is unchanged.
  fs::path moved(const fs::path& path) const;
  bool keeps_earlier() const { return is_there(previous() / names_(previous()).front()); }

  /// Fails now if publish() could not write later. The folder is made.
  void require_writable() const;
  /// Writes the files, of which the one that programs read must be last, and deletes the earlier results. A
  /// folder that holds nothing but results gets them all in one step.
  void publish(const Files& files) const;
  /// For a run that has written its results by itself.
  void discard_earlier() const;

 private:
  fs::path previous() const { return folder_ / kPreviousName; }
  void rearrange(const std::function<void(const fs::path&)>& change) const;
  bool holds_only_results() const;
  void shelve(const fs::path& folder) const;
  void clear(const fs::path& shelf) const;

  fs::path folder_;  ///< Absolute, and with no link in it.
  Names names_;
};

}  // namespace lockstep
