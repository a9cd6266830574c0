#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "core/escape.hpp"
#include "core/text.hpp"
#include "data/npy.hpp"
#include "data/npz.hpp"
#include "diagnose/instruments.hpp"

namespace lockstep::diagnose {
namespace {

/// A folder of probe's, or one in its layout.
struct Folder {
  std::string name;
  std::map<std::string, std::map<int, fs::path>> results;  ///< By operator and repeat.
  std::map<std::string, std::string> input_hashes;
  std::set<std::string> unsteady;  ///< The operators whose repeats disagree.
};

NamedArrays read_result(const fs::path& path) {
  const MappedFile file(path);
  if (path.extension() == ".npz") return parse_npz(file.bytes(), path.string());
  return {{"", parse_npy(file.bytes(), path.string())}};
}

void read_info(const fs::path& path, Folder& folder) {
  if (!fs::exists(path)) return;
  const Field info = read_json(path);
  const auto operators = info.is_object() ? info.find("operators") : std::nullopt;
  if (!operators || !operators->is_object()) return;
  for (const auto& [name, entry] : operators->members()) {
    if (!folder.results.contains(name))
      throw bad_input("{} lacks the result of {}, which its gpu_info.json lists.", folder.name,
                      printable(name));
    if (const auto hash = entry.find("input_hash")) folder.input_hashes[name] = hash->string();
    if (!entry.flag("repeats_agree", true)) folder.unsteady.insert(name);
  }
}

Folder read_folder(const fs::path& path) {
  Folder folder{.name = path.string()};
  const std::regex pattern(R"((\w+)_(\d{1,6})\.np[yz])");
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    const std::string name = entry.path().filename().string();
    if (std::smatch parts; std::regex_match(name, parts, pattern))
      folder.results[parts[1]][std::stoi(parts[2])] = entry.path();
  }
  if (error) throw bad_input("Cannot read the folder {}: {}.", folder.name, error.message());
  if (folder.results.empty())
    throw bad_input("{} holds no result such as matmul_0.npy. `lockstep probe` writes them.", folder.name);
  read_info(path / "gpu_info.json", folder);
  for (const auto& [name, repeats] : folder.results) {
    if (repeats.size() == 1) continue;
    const NamedArrays first = read_result(repeats.begin()->second);
    if (std::ranges::any_of(repeats, [&](const auto& repeat) { return read_result(repeat.second) != first; }))
      folder.unsteady.insert(name);
  }
  return folder;
}

/// Over the absolute differences of two arrays of one type and shape.
struct Distance {
  double largest = 0;
  double mean = 0;
  double deviation = 0;
  double ulps = 0;
  double differing = 0;  ///< A share of the elements, as `beyond` is.
  double beyond = 0;
  double typical = 0;  ///< The first array's mean magnitude.
  bool not_finite = false;
};

Distance measure(const Array& a, const Array& b) {
  const double tolerance = a.type->bytes == 2 ? 1e-3 : 1e-6;
  Distance distance;
  double squares = 0;
  for (std::int64_t i = 0; i < a.size(); ++i) {
    const double x = a[i];
    const double y = b[i];
    if (std::isfinite(x)) distance.typical += std::abs(x);
    if (x == y) continue;
    ++distance.differing;
    const double difference = std::abs(x - y);
    if (!(difference < tolerance)) ++distance.beyond;
    if (!std::isfinite(difference)) {
      distance.not_finite = true;
      continue;
    }
    distance.largest = std::max(distance.largest, difference);
    distance.ulps = std::max(distance.ulps, a.type->ulps(x, y));
    distance.mean += difference;
    squares += difference * difference;
  }
  for (double* sum : {&distance.mean, &distance.differing, &distance.beyond, &distance.typical, &squares})
    *sum /= static_cast<double>(a.size());
  distance.deviation = std::sqrt(std::max(squares - distance.mean * distance.mean, 0.0));
  return distance;
}

/// Whether two top-k results have the same values, and sound indices that differ only among equal values. The
/// last value may be tied with one that was left out.
bool only_ties_differ(const Array& ours, const Array& theirs, const NamedArrays& a, const NamedArrays& b) {
  if (!a.contains("values") || !b.contains("values") || a.at("values") != b.at("values")) return false;
  const Array& values = a.at("values");
  if (values.shape.size() != 1 || values.shape != ours.shape) return false;
  const auto sound_groups = [&](const Array& indices) {
    std::set<double> seen;
    std::set<std::pair<double, double>> groups;
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (indices[i] >= 0) seen.insert(indices[i]);
      if (values[i] > values[values.size() - 1]) groups.emplace(values[i], indices[i]);
    }
    return std::ssize(seen) == values.size() ? std::optional(groups) : std::nullopt;
  };
  return sound_groups(ours) && sound_groups(ours) == sound_groups(theirs);
}

std::string verdict_of(const Distance& distance, bool steady, bool indices, bool ties) {
  if (!steady) return "FAIL: repeats disagree";
  if (distance.not_finite) return "FAIL: NaN or infinity";
  if (distance.differing == 0) return "identical";
  if (ties) return "flagged: ties in another order";
  if (indices) return "FAIL: other indices";
  if (distance.largest > 0.01 * distance.typical) return "FAIL: over 1% of the typical value";
  if (distance.beyond > 0.1) return "flagged: over 10% beyond tolerance";
  return distance.beyond > 0 ? "some beyond tolerance" : "acceptable";
}

void compare_operator(const std::string& name, const Folder& first, const Folder& second, Table& table) {
  const NamedArrays a = read_result(first.results.at(name).begin()->second);
  const NamedArrays b = read_result(second.results.at(name).begin()->second);
  if (a.empty() || b.empty())
    throw bad_input("{} holds no array in {}.", name, (a.empty() ? first : second).name);
  const bool steady = !first.unsteady.contains(name) && !second.unsteady.contains(name);
  for (const auto& [part, ours] : a) {
    const std::string label = part.empty() ? name : fmt::format("{}.{}", name, part);
    const auto theirs = b.find(part);
    if (a.size() != b.size() || theirs == b.end() || theirs->second.type != ours.type ||
        theirs->second.shape != ours.shape || ours.size() == 0)
      throw bad_input(
          "{} is empty, or has other shapes or types in {} and in {}. Probe both at the same size.",
          printable(label), first.name, second.name);
    const Distance distance = measure(ours, theirs->second);
    const bool indices = ours.type->precision == 0;
    const bool ties = indices && only_ties_differ(ours, theirs->second, a, b);
    table.rows.push_back({{"first", first.name},
                          {"second", second.name},
                          {"operator", label},
                          {"dtype", ours.type->name},
                          {"max_abs", distance.largest},
                          {"mean_abs", distance.mean},
                          {"std_abs", distance.deviation},
                          {"max_ulps", static_cast<std::int64_t>(std::min(distance.ulps, 0x1p62))},
                          {"share_differing", distance.differing},
                          {"share_beyond", distance.beyond},
                          {"verdict", verdict_of(distance, steady, indices, ties)}});
  }
}

void compare_pair(const Folder& first, const Folder& second, Table& table, Diagnosis& diagnosis) {
  const size_t rows = table.rows.size();
  for (const auto& [from, to] : {std::pair(&first, &second), std::pair(&second, &first)}) {
    for (const auto& entry : from->results) {
      if (!to->results.contains(entry.first))
        diagnosis.notices.push_back(fmt::format("{} has {} and {} does not, so it is not compared.",
                                                from->name, entry.first, to->name));
    }
  }
  for (const auto& entry : first.results) {
    const std::string& name = entry.first;
    if (!second.results.contains(name)) continue;
    if (first.input_hashes.contains(name) && second.input_hashes.contains(name) &&
        first.input_hashes.at(name) != second.input_hashes.at(name)) {
      throw bad_input(
          "{} and {} gave {} different inputs: their hashes differ. Probe both with --quick, or both "
          "without.",
          first.name, second.name, name);
    }
    compare_operator(name, first, second, table);
  }
  if (table.rows.size() == rows)
    throw bad_input("{} and {} have no operator in common.", first.name, second.name);
}

}  // namespace

Diagnosis compare_probes(const std::vector<fs::path>& folders) {
  if (folders.size() < 2) throw bad_input("Give two or more folders that `lockstep probe` wrote.");
  Diagnosis diagnosis;
  std::vector<Folder> all;
  for (const fs::path& path : folders) {
    const Folder& folder = all.emplace_back(read_folder(path));
    if (folder.input_hashes.size() < folder.results.size())
      diagnosis.notices.push_back(fmt::format(
          "Warning: {} lacks input hashes, so nothing shows that it had the same inputs.", folder.name));
  }
  Table table{"comparisons", "Absolute differences between the probes"};
  for (size_t i = 0; i < all.size(); ++i) {
    for (size_t j = i + 1; j < all.size(); ++j) compare_pair(all[i], all[j], table, diagnosis);
  }
  const auto tally = [&](const char* word) {
    return std::count_if(table.rows.begin(), table.rows.end(), [&](const Json& row) {
      return row["verdict"].get<std::string>().starts_with(word);
    });
  };
  diagnosis.passed = tally("FAIL") == 0;
  diagnosis.summary = fmt::format(
      "{}: of {}, {} identical, {} flagged and {} failed.", diagnosis.passed ? "PASS" : "FAIL",
      counted(std::ssize(table.rows), "comparison"), tally("identical"), tally("flagged"), tally("FAIL"));
  std::set<std::string> partial;
  for (const Folder& from : all) {
    for (const auto& entry : from.results) {
      if (!std::ranges::all_of(all, [&](const Folder& to) { return to.results.contains(entry.first); }))
        partial.insert(entry.first);
    }
  }
  if (!partial.empty())
    diagnosis.summary +=
        fmt::format(" Not compared, where a probe lacks them: {}.", fmt::join(partial, ", "));
  diagnosis.tables = {table};
  return diagnosis;
}

}  // namespace lockstep::diagnose
