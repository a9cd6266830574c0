// Several files cannot be renamed in one step, but their folder can. So it is taken out of sight as
// .NAME.incomplete, changed there, and put back. It stays the same folder, with its owner and its mode. A
// kill meanwhile leaves it out of sight, where the next run picks it up.
//
// A folder that holds other people's files, is a mount point, or lies in one that cannot be written is
// changed in place. The file that programs read then leaves first and arrives last, so it never stands beside
// the files of another run.

#include "core/publication.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <set>

#include "core/error.hpp"

namespace lockstep {
namespace {

/// Runs that share a folder take turns, where its file system has such locks.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : descriptor_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(descriptor_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(descriptor_); }

  /// Returns once the names in the folder are on the disk.
  void sync() const { fsync(descriptor_); }

 private:
  int descriptor_;
};

fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path whole = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path), error);
  if (error) throw run_failed("Cannot use {}: {}.", path.string(), error.message());
  return (whole / "").parent_path();
}

/// CI systems collect JUnit files by their ending, from any depth.
fs::path shelved(const fs::path& name) {
  return name.extension() == ".xml" ? fs::path(name.string() + kPreviousName) : name;
}

void move_file(const fs::path& from, const fs::path& to) {
  make_folder(to.parent_path());
  std::error_code error;
  fs::rename(from, to, error);
  if (error) throw run_failed("Cannot move {} to {}: {}.", from.string(), to.string(), error.message());
}

void remove_if_empty(const fs::path& folder) { rmdir(folder.c_str()); }

}  // namespace

Publication::Publication(const fs::path& folder, Names names)
    : folder_(resolved(folder)), names_(std::move(names)) {
  rearrange(std::bind_front(&Publication::shelve, this));
}

Publication::Publication(const fs::path& folder, const std::vector<fs::path>& names)
    : Publication(folder, [names](const fs::path&) { return names; }) {}

fs::path Publication::moved(const fs::path& path) const {
  const fs::path whole = resolved(path);
  if (whole == folder_) return path / kPreviousName;
  const bool was_shelved = whole.parent_path() == folder_ && !is_there(whole);
  return was_shelved ? path.parent_path() / kPreviousName / whole.filename() : path;
}

void Publication::require_writable() const {
  const FolderLock turn(folder_.parent_path());
  lockstep::require_writable(folder_);
}

void Publication::publish(const Files& files) const {
  require_writable();
  rearrange([&](const fs::path& folder) {
    shelve(folder);  // Another run may have published meanwhile.
    write_files(folder, files);
    clear(folder / kPreviousName);
  });
}

void Publication::discard_earlier() const { clear(previous()); }

void Publication::rearrange(const std::function<void(const fs::path&)>& change) const {
  const FolderLock turn(folder_.parent_path());
  const fs::path aside = folder_.parent_path() / fmt::format(".{}.incomplete", folder_.filename().string());
  std::error_code stays;
  if (is_folder(aside)) remove_if_empty(folder_);
  if (!is_folder(aside) && is_folder(folder_) && holds_only_results()) fs::rename(folder_, aside, stays);
  if (is_there(folder_) || !is_folder(aside)) return change(folder_);

  try {
    change(aside);
  } catch (...) {
    fs::rename(aside, folder_, stays);
    throw;
  }
  move_file(aside, folder_);
  turn.sync();
}

bool Publication::holds_only_results() const {
  std::set<fs::path> ours;
  for (const fs::path& name : names_(folder_))
    ours.insert({folder_ / name, draft_of(folder_ / name), (folder_ / name).parent_path()});
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    if (entry->path() == previous()) {
      entry.disable_recursion_pending();
    } else if (!ours.contains(entry->path())) {
      return false;
    }
  }
  return !error;
}

void Publication::shelve(const fs::path& folder) const {
  const fs::path shelf = folder / kPreviousName;
  const std::vector<fs::path> names = names_(folder);
  if (is_file(folder / names.front())) clear(shelf);
  for (const fs::path& name : names) {
    std::error_code error;
    fs::remove(draft_of(folder / name), error);
    if (!is_file(folder / name)) continue;
    // With its twin on the shelf, it is what a killed run had begun to publish.
    if (!is_there(shelf / shelved(name)) || !fs::remove(folder / name, error))
      move_file(folder / name, shelf / shelved(name));
    if (name.has_parent_path()) remove_if_empty(folder / name.parent_path());
  }
}

void Publication::clear(const fs::path& shelf) const {
  std::error_code absent;
  for (const fs::path& name : names_(shelf)) {
    fs::remove(shelf / shelved(name), absent);
    remove_if_empty(shelf / name.parent_path());
  }
  remove_if_empty(shelf);
}

}  // namespace lockstep
