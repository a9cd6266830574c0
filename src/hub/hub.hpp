#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "lockstep/error.hpp"
#include "lockstep/observer.hpp"

namespace lockstep {

enum class RepoKind { model, dataset };

/// Whether `text` has the form `name` or `owner/name`, either with `@revision`. So do many relative paths:
/// look for a local file first.
bool is_hub_id(std::string_view text);

/// One commit of a Hugging Face repository, seen through the cache that `huggingface_hub` keeps.
///
/// Nothing is sent or received without `allow_network`. What is absent, unknown or gated is bad input. A
/// network failure or a wrong hash is a failed run. Where the hub fails or refuses from the start, the commit
/// that is cached stands in for it, with a notice.
class HubRepo {
 public:
  HubRepo(std::string_view id, RepoKind kind, bool allow_network, const Observer& observer);
  HubRepo(HubRepo&&) noexcept;
  HubRepo& operator=(HubRepo&&) noexcept;
  ~HubRepo();

  /// The local path of a file that must be there, which is downloaded if need be.
  fs::path file(const std::string& name);
  /// The same, or nothing where the repository has no such file (with no network: where the cache has none).
  std::optional<fs::path> find(const std::string& name);
  /// The names of all its files, sorted (with no network: of those in the cache).
  std::vector<std::string> list();
  /// Why find() gave nothing for `name`, or list() nothing like it, and what to do.
  Error missing(const std::string& name) const;
  /// The commit that all files come from. The first file that is asked for fixes it.
  std::string commit();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
