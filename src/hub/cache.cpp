#include "hub/cache.hpp"

#include <fstream>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

namespace lockstep::hub {

RepoCache::RepoCache(const fs::path& cache_folder, RepoKind kind, std::string repo_name) {
  if (const size_t slash = repo_name.find('/'); slash != std::string::npos) repo_name.replace(slash, 1, "--");
  folder_ = cache_folder / ((kind == RepoKind::model ? "models--" : "datasets--") + repo_name);
}

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  const fs::path ref = folder_ / "refs" / revision;
  if (!is_file(ref)) return std::nullopt;
  std::string commit = trim(read_file(ref, kLargestList));
  if (!is_sha1(commit)) return std::nullopt;
  return commit;
}

void RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  if (revision != commit && commit_of(revision) != commit) write_file(folder_ / "refs" / revision, commit);
}

std::optional<fs::path> RepoCache::find(const std::string& commit, const std::string& name) const {
  fs::path path = folder_ / "snapshots" / commit / name;
  if (!is_file(path)) return std::nullopt;
  return path;
}

std::set<std::string> RepoCache::list(const std::string& commit) const {
  const fs::path snapshot = folder_ / "snapshots" / commit;
  std::set<std::string> names;
  std::error_code absent;
  for (const fs::path& path : fs::recursive_directory_iterator(snapshot, absent)) {
    if (is_file(path)) names.insert(path.lexically_relative(snapshot).string());
  }
  return names;
}

fs::path RepoCache::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

void RepoCache::link(const std::string& commit, const std::string& name, const std::string& hash) const {
  const fs::path path = folder_ / "snapshots" / commit / name;
  const fs::path target = blob(hash).lexically_relative(path.parent_path());
  make_folder(path.parent_path());
  std::error_code error;
  // A link that another process has just made is kept, and one that leads nowhere is replaced.
  if (fs::is_symlink(path, error) && !is_file(path)) fs::remove(path, error);
  fs::create_symlink(target, path, error);
  if (!is_file(path)) {
    throw run_failed("Cannot make the link {}: {}. Set HF_HUB_CACHE to a folder that can hold links.",
                     path.string(), error.message());
  }
}

bool RepoCache::is_absent(const std::string& commit, const std::string& name) const {
  return is_file(folder_ / ".no_exist" / commit / name);
}

void RepoCache::mark_absent(const std::string& commit, const std::string& name) const {
  // The mark only saves a request, so a read-only cache does without it.
  const fs::path path = folder_ / ".no_exist" / commit / name;
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  std::ofstream(path).close();
}

}  // namespace lockstep::hub
