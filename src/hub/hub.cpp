#include "hub/hub.hpp"

#include <algorithm>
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
    if (allow_network && !hub::offline_variable()) {
      remote_.emplace(id_);
    } else {
      commit_ = cached_commit();
    }
  }

  std::optional<fs::path> find(const std::string& name) {
    if (!hub::is_inner_path(name)) {
      throw bad_input("\"{}\" is not the name of a file inside {}.", name, hub::describe(id_));
    }
    if (remote_ && !has_given_up_ && !is_settled(commit_, name)) {
      const bool is_cached = is_settled(cached_commit(), name);
      try {
        fetch(*remote_, name, is_cached ? hub::Patience::short_waits : hub::Patience::long_waits);
      } catch (const hub::Unanswered& error) {
        fall_back_to_cache("get " + name, error);
        has_given_up_ = !is_cached;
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

  /// Other tools fill the cache without marking what is absent, such as the single file of a sharded model.
  void note_if_unknown(const std::string& name) const {
    if (!has_given_up_ || is_settled(commit_, name)) return;
    observer_.note(
        fmt::format("{} of {} is not cached, and is taken to be absent.", name, hub::describe(id_)));
  }

  /// It fixes no commit: a gated repository lists its newest files, and then refuses them.
  std::vector<std::string> list() {
    if (remote_ && !has_given_up_) {
      try {
        hub::RemoteListing listing = remote_->list(commit_.value_or(id_.revision), observer_);
        require_commit(listing.commit, "the files");
        is_listed_ = true;
        return std::move(listing.names);
      } catch (const hub::Unanswered& error) {
        fall_back_to_cache("list the files", error);
        has_given_up_ = true;
      }
    }
    const std::set<std::string> names = cached_names();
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
    if (failure_) return cannot("get " + name, *failure_);
    const bool is_model = id_.kind == RepoKind::model;
    const std::string_view path_advice =
        is_model && !commit_ ? " If you meant a local file or folder, there is none at that path." : "";
    if (is_listed_ || (commit_ && remote_) || is_settled(commit_, name))
      return bad_input("{} has no file {}.", repo, name);
    if (remote_) {
      return bad_input("The hub has no {} for {}. Check the id and the revision.{}", name, repo, path_advice);
    }
    const auto offline = hub::offline_variable();
    return bad_input(
        "{} of {} is not in the Hugging Face cache ({}). To download it, {}pass --allow-network.{}", name,
        repo, folder_.string(), offline ? "unset " + *offline + " and " : "",
        is_model ? path_advice : " Or give a local corpus with --data.");
  }

 private:
  /// The commit that is fixed, or else the one that the revision last stood for.
  std::optional<std::string> cached_commit() const {
    std::optional<std::string> commit = commit_;
    for (const hub::RepoCache& cache : caches_) {
      if (!commit) commit = cache.commit_of(id_.revision);
    }
    return commit;
  }

  std::set<std::string> cached_names() const {
    std::set<std::string> names;
    for (const hub::RepoCache& cache : caches_) {
      if (commit_) names.merge(cache.list(*commit_));
    }
    return names;
  }

  /// Whether the cache has the file, or knows that the commit has none.
  bool is_settled(const std::optional<std::string>& commit, const std::string& name) const {
    return commit && std::ranges::any_of(caches_, [&](const hub::RepoCache& cache) {
             return cache.find(*commit, name) || cache.is_absent(*commit, name);
           });
  }

  void require_commit(const std::string& offered, const std::string& asked_for) const {
    if (commit_ && *commit_ != offered) {
      throw run_failed(
          "The hub was asked for {} of {} at commit {}, and offered it at {}. Check HF_ENDPOINT.", asked_for,
          id_.name, *commit_, offered);
    }
  }

  /// Brings the hub's answer about a file into the cache, and fixes the commit.
  void fetch(const hub::Remote& remote, const std::string& name, hub::Patience patience) {
    const hub::RemoteFile file = remote.look_up(commit_.value_or(id_.revision), name, patience, observer_);
    // A bare 404 is not recorded: a mirror may lack a file that the hub has, and others trust the marks.
    if (file.commit.empty()) return;
    require_commit(file.commit, name);
    commit_ = file.commit;
    has_answered_ = true;
    failure_.reset();
    if (is_settled(commit_, name)) return;

    const hub::RepoCache& cache = caches_.front();
    if (!file.exists) return cache.mark_absent(file.commit, name);
    if (!is_file(cache.blob(file.hash))) remote.download(file, cache.blob(file.hash), observer_);
    cache.link(file.commit, name, file.hash);
  }

  /// Once the hub has answered, a download may be under way, and what the cache lacks is no sign of what the
  /// repository lacks.
  void fall_back_to_cache(const std::string& action, const Error& error) {
    commit_ = cached_commit();
    if (has_answered_ || !commit_ || cached_names().empty()) throw cannot(action, error);
    if (!failure_) {
      observer_.note(fmt::format("Using the cached {} at commit {}, which may be out of date. {}",
                                 hub::describe(id_), *commit_, error.what()));
    }
    failure_ = error;
  }

  Error cannot(const std::string& action, const Error& cause) const {
    return {cause.status(), fmt::format("Cannot {} of {}. {}", action, hub::describe(id_), cause.what())};
  }

  hub::RepoId id_;
  Observer observer_;
  fs::path folder_;
  std::vector<hub::RepoCache> caches_;  ///< Downloads go to the first.
  std::optional<hub::Remote> remote_;   ///< Absent where the network may not be used.
  std::optional<std::string> commit_;
  bool is_listed_ = false;
  bool has_answered_ = false;     ///< About a file.
  std::optional<Error> failure_;  ///< Why the cache stands in for the hub.
  bool has_given_up_ = false;     ///< The hub had every try, and is not asked again.
};

HubRepo::HubRepo(std::string_view id, RepoKind kind, bool allow_network, const Observer& observer)
    : state_(std::make_unique<State>(hub::parse_repo_id(id, kind), allow_network, observer)) {}

HubRepo::HubRepo(HubRepo&&) noexcept = default;
HubRepo& HubRepo::operator=(HubRepo&&) noexcept = default;
HubRepo::~HubRepo() = default;

fs::path HubRepo::file(const std::string& name) {
  if (auto path = state_->find(name)) return *path;
  throw state_->missing(name);
}

std::optional<fs::path> HubRepo::find(const std::string& name) {
  auto path = state_->find(name);
  state_->note_if_unknown(name);
  return path;
}

std::vector<std::string> HubRepo::list() { return state_->list(); }

Error HubRepo::missing(const std::string& name) const { return state_->missing(name); }

std::string HubRepo::commit() { return state_->commit(); }

}  // namespace lockstep
