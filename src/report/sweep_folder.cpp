#include "report/sweep_folder.hpp"

#include <algorithm>
#include <limits>

#include "core/escape.hpp"
#include "core/json.hpp"
#include "report/format.hpp"

namespace lockstep {

bool is_sweep(const fs::path& path) {
  // A sweep never writes beside a report, so a sweep.json there is someone else's.
  if (is_folder(path)) return is_there(path / kSweepFileName) && !is_there(path / kReportFileName);
  return path.filename() == kSweepFileName && is_file(path) && !read_json(path).find("primary_metric");
}

fs::path sweep_folder(const fs::path& path) {
  return path.filename() == kSweepFileName && !is_folder(path) ? path.parent_path() : path;
}

std::vector<fs::path> reports_in(const fs::path& path, const fs::path& root) {
  if (!is_sweep(root / path)) return {path};
  const fs::path file = root / sweep_folder(path) / kSweepFileName;
  if (!is_file(file)) throw bad_input("{} is not a plain file.", printable(file.string()));
  const Field document = read_json(file);
  if (document["format"].integer(1, std::numeric_limits<int>::max()) > kSweepFormat)
    throw document["format"].error(
        fmt::format("is newer than {}. Upgrade Lockstep to read this sweep", kSweepFormat));

  std::vector<fs::path> reports;
  for (const Field& subject : document["subjects"].items()) {
    const fs::path name = subject["report"].string();
    const fs::path folder = sweep_folder(path) / name;
    if (name.empty() || name != name.filename() || name == "." || name == ".." ||
        std::ranges::count(reports, folder) > 0)
      throw subject["report"].error("must name a folder of its own beside it");
    reports.push_back(folder);
  }
  if (reports.empty()) throw document["subjects"].error("is empty");
  return reports;
}

}  // namespace lockstep
