#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "hub/hub.hpp"

namespace lockstep::hub {

/// A hub id whose parts are safe to put in a path.
struct RepoId {
  RepoKind kind = RepoKind::model;
  std::string name;  ///< "openai-community/gpt2", even where "gpt2" was asked for.
  std::string revision;
  /// `name`, then any older name of the repository that its files may be cached under.
  std::vector<std::string> cached_as;
};

/// What is not a hub id is bad input. The default revision is `main`.
RepoId parse_repo_id(std::string_view text, RepoKind kind);

/// "owner/name", with "@revision" unless that is the default.
std::string describe(const RepoId& id);

/// Whether this is a relative path that stays inside its folder and has no control character.
bool is_inner_path(std::string_view text);

}  // namespace lockstep::hub
