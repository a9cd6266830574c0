#include "data/locator.hpp"

#include <memory>

#include "core/error.hpp"
#include "core/resources.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kBuiltIn = "lockstep://";

struct HubFile {
  std::string repo;  ///< "owner/name" or "owner/name@revision".
  std::string path;
};

/// As huggingface_hub reads it: a slash in a revision is written %2F, except in the hub's own refs.
HubFile parse_address(const std::string& source) {
  constexpr std::string_view kPrefix = "hf://datasets/";
  const auto next_slash = [&](size_t at) { return at == npos ? npos : source.find('/', at + 1); };
  size_t end = source.starts_with(kPrefix) ? next_slash(next_slash(kPrefix.size())) : npos;
  if (const size_t at = source.find('@'); end != npos && at < end) {
    const std::string_view revision = std::string_view(source).substr(at + 1);
    if (revision.starts_with("refs/convert/") || revision.starts_with("refs/pr/"))
      end = next_slash(next_slash(end));
  }
  if (end == npos || source.ends_with('/')) {
    throw bad_input("{} is neither a local file nor of the form hf://datasets/OWNER/NAME[@REVISION]/PATH.",
                    source);
  }
  HubFile file{source.substr(kPrefix.size(), end - kPrefix.size()), source.substr(end + 1)};
  if (file.path.find('*') != npos) {
    throw bad_input("{}: patterns are not expanded on the hub. Give each file with its own --data.", source);
  }
  for (const char* slash : {"%2F", "%2f"}) file.repo = replace_all(file.repo, slash, "/");
  return file;
}

Opener open_file(const fs::path& path) {
  return [path]() -> ByteSource {
    return [file = std::make_shared<InputFile>(path)](std::string& bytes) { return file->read(bytes); };
  };
}

Opener open_sample(const std::string& source) {
  const std::string name = source.substr(kBuiltIn.size());
  if (!name.starts_with("samples/") || !resources().contains(name))
    throw bad_input("{} is not built in. The sample text is {}samples/measures.txt.", source, kBuiltIn);
  return [name] { return source_of(resources().at(name)); };
}

}  // namespace

Opener Locator::locate(const std::string& source) {
  if (!is_address(source)) return open_file(source);
  if (source.starts_with(kBuiltIn)) return open_sample(source);
  const auto [repo, path] = parse_address(source);
  return open_file(
      repos_.try_emplace(repo, repo, RepoKind::dataset, allow_network_, observer_).first->second.file(path));
}

}  // namespace lockstep
