#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string_view>

namespace lockstep {

/// A file that one holder at a time appends to, across threads and processes. The system frees the lock of a
/// process that dies. The file and its folders are made if they are missing.
class LockedFile {
 public:
  /// If another holds the file, calls `is_held`, which may throw, and then waits.
  LockedFile(std::filesystem::path path, const std::function<void()>& is_held);
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;
  ~LockedFile();

  const std::filesystem::path& path() const { return path_; }
  std::int64_t size() const;

  /// Fills `out` from `offset` on. False if the file ends first.
  bool read(std::int64_t offset, std::span<char> out) const;
  void append(std::string_view bytes);
  void truncate(std::int64_t size);
  /// Returns once the content is on the disk.
  void sync();

  /// After either of these the name is free for the next holder, and a further remove() does nothing.
  void rename(const std::filesystem::path& destination);
  void remove() noexcept;

 private:
  /// False if the last holder took the file away meanwhile.
  bool lock(const std::function<void()>& is_held);

  std::filesystem::path path_;
  int descriptor_ = -1;
  bool named_ = true;
};

}  // namespace lockstep
