#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/files.hpp"
#include "hub/hub.hpp"

namespace lockstep::hub {

/// One repository's folder in the cache, laid out as `huggingface_hub` lays it out:
///
///     blobs/HASH              a file's content
///     snapshots/COMMIT/NAME   a relative link to its blob
///     refs/REVISION           the commit that a branch or a tag last stood for
///     .no_exist/COMMIT/NAME   an empty mark: this commit has no such file
///
/// Every entry appears atomically, so processes share the folder without locks. Callers check the names.
class RepoCache {
 public:
  RepoCache(const fs::path& cache_folder, RepoKind kind, std::string repo_name);

  std::optional<std::string> commit_of(const std::string& revision) const;
  /// Writes nothing when the cache already agrees, so a complete cache may be read-only.
  void set_commit(const std::string& revision, const std::string& commit) const;

  std::optional<fs::path> find(const std::string& commit, const std::string& name) const;
  /// The names of the files that it has of a commit.
  std::set<std::string> list(const std::string& commit) const;
  /// Where the content with this hash is, or belongs.
  fs::path blob(const std::string& hash) const;
  /// Enters a blob into a commit's snapshot.
  void link(const std::string& commit, const std::string& name, const std::string& hash) const;

  bool is_absent(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

 private:
  fs::path folder_;
};

}  // namespace lockstep::hub
