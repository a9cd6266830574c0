#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include <algorithm>

#include "core/escape.hpp"
#include "core/json.hpp"
#include "core/table.hpp"
#include "drift/bands.hpp"
#include "lockstep/calibrate.hpp"

namespace lockstep {
namespace {

using Row = std::vector<std::string>;

Row row(Row cells, const Band& band, const std::string& last) {
  for (const auto& [key, value] : band_entries(band))
    cells.push_back(!value ? "" : *value == 0 ? "0" : fmt::format("{:.1e}", *value));
  cells.push_back(last);
  for (std::string& cell : cells) cell = markdown_text(cell);
  return cells;
}

Json band_json(const Band& band) {
  Json entry;
  for (const auto& [key, value] : band_entries(band)) {
    if (value) entry[key] = *value;
  }
  return entry;
}

}  // namespace

std::string calibration_markdown(const CalibrateResult& calibration) {
  std::vector<Row> rows = {{"Pilot", "Device", "Precision"}};
  for (const auto& [key, value] : band_entries({})) rows.front().emplace_back(key);
  rows.front().emplace_back("Verdict");
  std::vector<std::string> references;
  for (const Pilot& pilot : calibration.pilots) {
    rows.push_back(
        row({pilot.report.path, pilot.report.device, pilot.precision}, pilot.drift,
            pilot.outside.empty() ? "inside" : fmt::format("outside: {}", fmt::join(pilot.outside, ", "))));
    if (std::ranges::count(references, pilot.reference) == 0) references.push_back(pilot.reference);
  }
  for (const auto& [kind, band] : calibration.bands) rows.push_back(row({"Band", kind, ""}, band, ""));
  return fmt::format("{}\n{}\n{}\n", aligned_table(rows),
                     markdown_text(fmt::format("Drift is measured from {}.", fmt::join(references, " and "))),
                     markdown_text(calibration.basis));
}

std::string calibration_json(const CalibrateResult& calibration) {
  Json pilots = Json::array();
  for (const Pilot& pilot : calibration.pilots) {
    pilots.push_back({{"path", pilot.report.path},
                      {"device", pilot.report.device},
                      {"reference", pilot.reference},
                      {"precision", pilot.precision},
                      {"sets_bands", pilot.sets_bands},
                      {"drift", band_json(pilot.drift)},
                      {"inside", pilot.outside.empty()},
                      {"outside", pilot.outside}});
  }
  Json bands = Json::object();
  for (const auto& [kind, band] : calibration.bands) bands[kind] = band_json(band);
  return format_json(
      {{"passed", calibration.passed}, {"basis", calibration.basis}, {"bands", bands}, {"pilots", pilots}});
}

}  // namespace lockstep
