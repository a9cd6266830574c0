#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "hub/http.hpp"
#include "hub/names.hpp"
#include "hub/retries.hpp"
#include "lockstep/observer.hpp"

namespace lockstep::hub {

/// What the hub says of one file. The commit and the hash have been checked to be hex digests.
struct RemoteFile {
  std::string name;
  bool exists = false;
  /// Empty only where a mirror answers a bare 404, which may also mean no such repository or revision.
  std::string commit;
  /// SHA-256 for a file in LFS, and git's SHA-1 for any other.
  std::string hash;
  /// In bytes, or 0 where the hub does not say.
  std::int64_t size = 0;
};

struct RemoteListing {
  std::string commit;
  std::vector<std::string> names;  ///< Sorted.
};

class Download;

/// A repository on the hub. A refusal (unknown, private, gated) is Unanswered, as bad input, and no answer is
/// a NetworkError.
class Remote {
 public:
  explicit Remote(RepoId id);

  RemoteFile look_up(const std::string& revision, const std::string& name, Patience patience,
                     const Observer& observer) const;
  RemoteListing list(const std::string& revision, const Observer& observer) const;
  /// `destination` appears only once all its bytes have come and have the hash. Until then they are kept
  /// beside it, and a later call goes on from there.
  void download(const RemoteFile& file, const fs::path& destination, const Observer& observer) const;

 private:
  void fetch_rest(const RemoteFile& file, Download& download, const Observer& observer) const;
  std::string url(const std::string& revision, const std::string& name) const;
  [[noreturn]] void reject(const Response& response, const std::string& name) const;

  RepoId id_;
  std::string endpoint_;
  std::optional<std::string> token_;
};

}  // namespace lockstep::hub
