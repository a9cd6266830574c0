#include "hub/hub.hpp"

#include <set>
#include <vector>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "hub/cache.hpp"
#include "hub/names.hpp"
#include "hub/remote.hpp"
#include "hub/variables.hpp"

namespace lockstep {

/// Decides between the cache and the hub. A commit never changes, so once it is known the hub is asked only
/// about what the cache cannot answer.
class HubRepo::State {
 public:
  State(hub::RepoId id, bool allow_network, Observer observer)
      : id_(std::move(id)), observer_(std::move(observer)), folder_(hub::cache_folder()) {
    for (const std::string& name : id_.cached_as) caches_.emplace_back(folder_, id_.kind, name);
    if (is_sha1(id_.revision)) commit_ = id_.revision;
    if (allow_network && !hub::is_offline()) {
      remote_.emplace(id_);
    } else {
      take_cached_commit();
    }
  }

  std::optional<fs::path> find(const std::string& name) {
    if (!hub::is_inner_path(name)) {
      throw bad_input("\"{}\" is not the name of a file inside {}.", name, hub::describe(id_));
    }
    if (remote_ && !is_settled(name)) {
      try {
        fetch(*remote_, name);
      } catch (const hub::NetworkError& error) {
        fall_back_to_cache(name, error);
      }
    }
    for (const hub::RepoCache& cache : caches_) {
      if (auto path = commit_ ? cache.find(*commit_, name) : std::nullopt) {
        // Only now, so that a first download that fails leaves the revision on its earlier snapshot.
        if (remote_) cache.set_commit(id_.revision, *commit_);
        return path;
      }
    }
    return std::nullopt;
  }

  std::vector<std::string> list() {
    if (remote_) {
      try {
        hub::RemoteListing listing = remote_->list(commit_.value_or(id_.revision), observer_);
        fix_commit(listing.commit, "the files");
        return std::move(listing.names);
      } catch (const hub::NetworkError& error) {
        take_cached_commit();
        if (!commit_) throw run_failed("Cannot list the files of {}. {}", hub::describe(id_), error.what());
        note_use_of_cache(error);
        failed_listing_ = error.what();
      }
    }
    std::set<std::string> names;
    for (const hub::RepoCache& cache : caches_) {
      if (commit_) names.merge(cache.list(*commit_));
    }
    return {names.begin(), names.end()};
  }

  std::string commit() {
    // The hub names the commit in its answer about any file, even one that is absent.
    const std::string any_file = "config.json";
    if (!commit_) find(any_file);
    if (!commit_) throw missing(any_file);
    return *commit_;
  }

  Error missing(const std::string& name) const {
    const std::string repo = hub::describe(id_);
    if (failed_listing_) return run_failed("Cannot get {} of {}. {}", name, repo, *failed_listing_);
    const bool is_model = id_.kind == RepoKind::model;
    const std::string_view path_advice =
        is_model && !commit_ ? " If you meant a local file or folder, there is none at that path." : "";
    if (commit_ && (remote_ || is_settled(name))) return bad_input("{} has no file {}.", repo, name);
    if (remote_) {
      return bad_input("The hub has no {} for {}. Check the id and the revision.{}", name, repo, path_advice);
    }
    return bad_input(
        "{} of {} is not in the Hugging Face cache ({}). To download it, {}pass --allow-network.{}", name,
        repo, folder_.string(), hub::is_offline() ? "unset HF_HUB_OFFLINE and " : "",
        is_model ? path_advice : " Or give a local corpus with --data.");
  }

 private:
  void take_cached_commit() {
    for (const hub::RepoCache& cache : caches_) {
      if (!commit_) commit_ = cache.commit_of(id_.revision);
    }
  }

  /// Whether the cache has the file, or knows that the commit has none.
  bool is_settled(const std::string& name) const {
    for (const hub::RepoCache& cache : caches_) {
      if (commit_ && (cache.find(*commit_, name) || cache.is_absent(*commit_, name))) return true;
    }
    return false;
  }

  void fix_commit(const std::string& offered, const std::string& asked_for) {
    if (commit_ && *commit_ != offered) {
      throw run_failed(
          "The hub was asked for {} of {} at commit {}, and offered it at {}. Check HF_ENDPOINT.", asked_for,
          id_.name, *commit_, offered);
    }
    commit_ = offered;
  }

  /// Brings the hub's answer about a file into the cache, and fixes the commit.
  void fetch(const hub::Remote& remote, const std::string& name) {
    const hub::RemoteFile file = remote.look_up(commit_.value_or(id_.revision), name, observer_);
    // A bare 404 is not recorded: a mirror may lack a file that the hub has, and others trust the marks.
    if (file.commit.empty()) return;
    fix_commit(file.commit, name);
    if (is_settled(name)) return;

    const hub::RepoCache& cache = caches_.front();
    if (!file.exists) return cache.mark_absent(file.commit, name);
    if (!is_file(cache.blob(file.hash))) remote.download(file, cache.blob(file.hash), observer_);
    cache.link(file.commit, name, file.hash);
  }

  /// A file that the cache knows nothing of may exist, so it is a failure even where it is optional.
  void fall_back_to_cache(const std::string& name, const hub::NetworkError& error) {
    take_cached_commit();
    if (!is_settled(name))
      throw run_failed("Cannot get {} of {}. {}", name, hub::describe(id_), error.what());
    note_use_of_cache(error);
  }

  void note_use_of_cache(const hub::NetworkError& error) const {
    observer_.note(fmt::format("Using the cached {} at commit {}, which may be out of date. {}",
                               hub::describe(id_), commit_.value_or(""), error.what()));
  }

  hub::RepoId id_;
  Observer observer_;
  fs::path folder_;
  std::vector<hub::RepoCache> caches_;  ///< Downloads go to the first.
  std::optional<hub::Remote> remote_;   ///< Absent where the network may not be used.
  std::optional<std::string> commit_;
  std::optional<std::string> failed_listing_;  ///< Why list() gave only what the cache has.
};

HubRepo::HubRepo(std::string_view id, RepoKind kind, bool allow_network, const Observer& observer)
    : state_(std::make_unique<State>(hub::parse_repo_id(id, kind), allow_network, observer)) {}

HubRepo::HubRepo(HubRepo&&) noexcept = default;
HubRepo& HubRepo::operator=(HubRepo&&) noexcept = default;
HubRepo::~HubRepo() = default;

fs::path HubRepo::file(const std::string& name) {
  if (auto path = find(name)) return *path;
  throw state_->missing(name);
}

std::optional<fs::path> HubRepo::find(const std::string& name) { return state_->find(name); }

std::vector<std::string> HubRepo::list() { return state_->list(); }

Error HubRepo::missing(const std::string& name) const { return state_->missing(name); }

std::string HubRepo::commit() { return state_->commit(); }

}  // namespace lockstep
