#include "evidence/checksums.hpp"

#include <algorithm>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr size_t kDigestLength = 64;
constexpr std::string_view kGap = "  ";

std::string file_digest(const fs::path& path) { return sha256(MappedFile(path).bytes()); }

}  // namespace

Listing list_files(const fs::path& folder) {
  Listing listing;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const std::string name = entry.path().lexically_relative(folder).generic_string();
      const fs::file_type type = entry.symlink_status().type();
      if (type == fs::file_type::regular) {
        listing.files.insert(name);
      } else if (type != fs::file_type::directory) {
        listing.faults.push_back(name +
                                 (type == fs::file_type::symlink ? " is a link" : " is not a plain file"));
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw bad_input("Cannot read all of {}: {}.", folder.string(), error.code().message());
  }
  std::ranges::sort(listing.faults);
  return listing;
}

std::string format_checksums(const fs::path& folder, const std::set<std::string>& files) {
  std::string text;
  for (const std::string& name : files)
    text += fmt::format("{}{}{}\n", file_digest(folder / name), kGap, name);
  return text;
}

Faults checksum_faults(const fs::path& folder, std::set<std::string> files, std::string_view checksums) {
  Faults faults;
  for (int number = 1; !checksums.empty(); ++number) {
    std::string_view line = take_line(checksums);
    if (line.ends_with('\n')) line.remove_suffix(1);
    if (line.find(kGap) != kDigestLength) {
      faults.push_back(fmt::format("line {} of the checksums is not a digest and a path", number));
      continue;
    }
    const std::string name(line.substr(kDigestLength + kGap.size()));
    if (!stays_inside(name)) {
      faults.push_back(name + " leaves the pack");
    } else if (files.erase(name) == 0) {
      faults.push_back(name + " is missing");
    } else if (file_digest(folder / name) != line.substr(0, kDigestLength)) {
      faults.push_back(name + " was changed");
    }
  }
  for (const std::string& name : files) faults.push_back(name + " was added");
  return faults;
}

bool stays_inside(const fs::path& path) {
  return path.is_relative() &&
         std::none_of(path.begin(), path.end(), [](const fs::path& part) { return part == ".."; });
}

}  // namespace lockstep
