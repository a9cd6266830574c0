#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <list>
#include <memory>

#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/locked_file.hpp"

namespace lockstep {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Error read_error(const fs::path& path) {
  const char* reason = std::strerror(errno);
  return bad_input("Cannot read {}: {}.", path.string(), reason);
}

fs::file_status status_of(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

File open_to_read(const fs::path& path) {
  if (is_folder(path)) throw bad_input("{} is a folder, not a file.", path.string());
  File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) throw read_error(path);
  return file;
}

/// A file's next content, on the disk beside it. It takes the place of what a killed run left there.
class Draft {
 public:
  Draft(const fs::path& path, std::string_view bytes) : Draft(path) {
    file_.truncate(0);
    file_.append(bytes);
    file_.sync();
  }
  ~Draft() { file_.remove(); }

  bool is_for(const fs::path& path) const {
    std::error_code absent;
    return fs::equivalent(file_.path(), draft_of(path), absent);
  }
  void commit() { file_.rename(path_); }

 private:
  /// Delegating to this makes the destructor run if a write fails.
  explicit Draft(const fs::path& path) : path_(path), file_(draft_of(path), [] {}) {}

  fs::path path_;
  LockedFile file_;
};

}  // namespace

bool is_there(const fs::path& path) { return fs::exists(status_of(path)); }
bool is_file(const fs::path& path) { return fs::is_regular_file(status_of(path)); }
bool is_folder(const fs::path& path) { return fs::is_directory(status_of(path)); }

void refuse_lfs_pointer(std::string_view bytes, const std::string& source) {
  if (bytes.starts_with("version https://git-lfs.github.com/spec/"))
    throw bad_input("{} is a Git LFS pointer, not the file itself. Fetch it with: git lfs pull", source);
}

InputFile::InputFile(fs::path path) : path_(std::move(path)), file_(open_to_read(path_)) {}

bool InputFile::read(std::string& bytes) {
  std::array<char, 1 << 16> buffer{};
  const size_t before = bytes.size();
  while (bytes.size() - before < (1 << 20) && std::feof(file_.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file_.get()));
    if (std::ferror(file_.get()) != 0) throw read_error(path_);
  }
  return bytes.size() > before;
}

std::string read_file(const fs::path& path, std::size_t limit) {
  std::string bytes;
  for (InputFile file(path); file.read(bytes);) require_size(bytes.size(), limit, path.string());
  return bytes;
}

MappedFile::MappedFile(const fs::path& path) : path_(path), file_(open_to_read(path)), stamp_(stamp()) {
  const auto size = static_cast<size_t>(stamp_.front());
  if (size == 0) return;
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file_.get()), 0);
  if (data == MAP_FAILED) throw read_error(path);  // NOLINT(performance-no-int-to-ptr)
  bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  // A tensor's bytes may be a reordered copy of the file's, and that memory would come back as zeros.
  if (std::less()(part.data(), bytes_.data()) || !std::less()(part.data(), bytes_.data() + bytes_.size()))
    return;
  const size_t into_page = (part.data() - bytes_.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(part.data() - into_page), part.size() + into_page, MADV_DONTNEED);
}

void MappedFile::require_unchanged() const {
  if (stamp() == stamp_) return;
  throw run_failed(
      "{} was written to during the run. Evaluate a copy of it, or replace it only by renaming another file.",
      path_.string());
}

std::array<std::int64_t, 3> MappedFile::stamp() const {
  struct stat status {};
  if (fstat(fileno(file_.get()), &status) != 0) throw read_error(path_);
#ifdef __APPLE__
  const timespec written = status.st_mtimespec;
#else
  const timespec written = status.st_mtim;
#endif
  return {status.st_size, written.tv_sec, written.tv_nsec};
}

void make_folder(const fs::path& path) {
  std::error_code error;
  if (!path.empty()) fs::create_directories(path, error);
  if (error) throw run_failed("Cannot make the folder {}: {}.", path.string(), error.message());
}

fs::path draft_of(const fs::path& path) { return path.string() + ".lockstep.incomplete"; }

void require_writable(const fs::path& folder) { Draft(folder / "probe", ""); }

void write_file(const fs::path& path, std::string_view bytes) { Draft(path, bytes).commit(); }

void write_files(const fs::path& folder, const Files& files) {
  std::list<Draft> drafts;
  for (const auto& [name, bytes] : files) {
    const fs::path path = folder / name;
    if (std::ranges::any_of(drafts, [&](const Draft& draft) { return draft.is_for(path); }))
      throw bad_input("{} is named for two outputs. Give each a file of its own.", path.string());
    drafts.emplace_back(path, bytes);
  }
  for (Draft& draft : drafts) draft.commit();
  // The new names must outlast a power cut, since a journal is deleted next. Not every file system needs or
  // allows this.
  if (const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC); descriptor >= 0) {
    fsync(descriptor);
    close(descriptor);
  }
}

}  // namespace lockstep
