#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/drift.hpp"
#include "lockstep/options.hpp"

namespace lockstep {

struct CalibrateOptions {
  /// The first report of each piece of work is its reference, and the others are pilots.
  std::vector<std::filesystem::path> reports;
  Dtype dtype = Dtype::float32;  ///< Pilots of this type set the bands. The others are only held to them.
  double margin = 4;             ///< A band is at least this many times the largest drift.
  /// A file or a built-in set to hold the pilots to, in place of new bands.
  std::optional<std::filesystem::path> bands;
  std::optional<std::filesystem::path> out;        ///< For the bands, as YAML.
  std::optional<std::filesystem::path> table_out;  ///< For the table, as Markdown.
};

struct Pilot {
  ReportLabel report;
  std::string reference;  ///< The path of the report that it was compared with.
  std::string precision;  ///< "native float32", "native TF32".
  bool sets_bands = false;
  Band drift;                        ///< The largest of each kind.
  std::vector<std::string> outside;  ///< The bands that it exceeds, by their keys.
};

struct CalibrateResult {
  bool passed = false;  ///< Every pilot of the chosen type is inside its bands.
  std::vector<Pilot> pilots;
  std::map<std::string, Band, std::less<>> bands;  ///< By kind of device.
  std::string basis;                               ///< Where the bands come from, in a sentence.
};

/// Turns pilot reports into bands, and writes the files that are asked for. It needs no model.
CalibrateResult calibrate(const CalibrateOptions& options);

/// A Markdown table, with its columns aligned so that it reads in a terminal too.
std::string calibration_markdown(const CalibrateResult& calibration);
std::string calibration_json(const CalibrateResult& calibration);

}  // namespace lockstep
