#include "core/locked_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <utility>

#include "core/error.hpp"
#include "core/files.hpp"

namespace lockstep {
namespace {

Error failure(std::string_view verb, const fs::path& path) {
  const char* reason = std::strerror(errno);
  return run_failed("Cannot {} {}: {}.", verb, path.string(), reason);
}

}  // namespace

LockedFile::LockedFile(fs::path path, const std::function<void()>& is_held) : path_(std::move(path)) {
  make_folder(path_.parent_path());
  try {
    while (!lock(is_held)) close(std::exchange(descriptor_, -1));
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

LockedFile::~LockedFile() { close(descriptor_); }

bool LockedFile::lock(const std::function<void()>& is_held) {
  descriptor_ = open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw failure("write", path_);
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) throw failure("lock", path_);
    is_held();
    while (flock(descriptor_, LOCK_EX) != 0) {
      if (errno != EINTR) throw failure("lock", path_);
    }
  }
  struct stat held {};
  struct stat named {};
  if (fstat(descriptor_, &held) != 0) throw failure("read", path_);
  return stat(path_.c_str(), &named) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

std::int64_t LockedFile::size() const {
  const off_t end = lseek(descriptor_, 0, SEEK_END);
  if (end < 0) throw failure("read", path_);
  return end;
}

bool LockedFile::read(std::int64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count == 0) return false;
    if (count < 0 && errno != EINTR) throw failure("read", path_);
    if (count < 0) continue;
    out = out.subspan(count);
    offset += count;
  }
  return true;
}

void LockedFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw failure("write", path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void LockedFile::truncate(std::int64_t size) {
  if (ftruncate(descriptor_, size) != 0) throw failure("write", path_);
}

void LockedFile::sync() {
  if (fsync(descriptor_) != 0) throw failure("write", path_);
}

void LockedFile::rename(const fs::path& destination) {
  if (std::rename(path_.c_str(), destination.c_str()) != 0) throw failure("write", destination);
  named_ = false;
}

void LockedFile::remove() noexcept {
  if (std::exchange(named_, false)) unlink(path_.c_str());
}

}  // namespace lockstep
