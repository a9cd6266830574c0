#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {

namespace fs = std::filesystem;

/// These follow links, and are false for a path that cannot be looked at.
bool is_there(const fs::path& path);
bool is_file(const fs::path& path);
bool is_folder(const fs::path& path);

/// Refuses what a clone without Git LFS has in place of a large file.
void refuse_lfs_pointer(std::string_view bytes, const std::string& source);

/// A file or a pipe, read a block at a time. A path that cannot be read is bad input.
class InputFile {
 public:
  explicit InputFile(fs::path path);

  /// Appends the next MiB, or what is left of the file. False if nothing was.
  bool read(std::string& bytes);

 private:
  fs::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

/// All of a file, or of a pipe. It is refused as soon as it proves longer than `limit`.
std::string read_file(const fs::path& path, std::size_t limit = SIZE_MAX);

/// A file mapped read-only, so that its pages are shared with the system's cache.
class MappedFile {
 public:
  explicit MappedFile(const fs::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const fs::path& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  /// Gives back the memory of a part that has been copied. It is read from the file again if touched.
  void release(std::string_view part) const;

  /// Fails the run if the file has been written to since it was mapped. Another file that has taken its name
  /// does not count, since the mapping is still of this one.
  void require_unchanged() const;

 private:
  /// The size, and the time of the last write in seconds and nanoseconds.
  std::array<std::int64_t, 3> stamp() const;

  fs::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::array<std::int64_t, 3> stamp_;
  std::string_view bytes_;
};

/// Makes a folder and its parents.
void make_folder(const fs::path& path);

/// Where a file is written before it gets its name.
fs::path draft_of(const fs::path& path);

/// Fails now if files could not be written there later. The folder is made.
void require_writable(const fs::path& folder);

/// The file appears whole under its name, or not at all. Missing folders are made.
void write_file(const fs::path& path, std::string_view bytes);

/// Names and contents.
using Files = std::vector<std::pair<fs::path, std::string>>;

/// All are on the disk before any replaces an earlier file. They then appear in order. Two runs that write
/// the same names take turns, so the files that stay are all from one of them.
void write_files(const fs::path& folder, const Files& files);

}  // namespace lockstep
