#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "core/json.hpp"
#include "lockstep/drift.hpp"
#include "report/tokens.hpp"

namespace lockstep {

/// One model on one set of windows, as far as a report tells.
struct Series {
  std::string_view model;  ///< "baseline" or "subject".
  std::string_view set;    ///< "preview" or "final".
  std::optional<double> perplexity;
  std::vector<double> logloss;  ///< Empty where the report has no windows.
  size_t first_window = 0;      ///< The id of logloss[0].
};

/// What the drift checker knows of one report, be it ours, InvarLock's or a bare ratio.
struct Reading {
  ReportLabel label;
  fs::path file;
  Field document;
  std::optional<Report> report;  ///< Only where Lockstep wrote it.
  TokenTable tokens;             ///< Empty where the report was copied without them.
  double ratio = 0;
  std::array<Series, 4> series;  ///< In the same order in every Reading.
};

/// How much a report gives to check, from least to most.
enum class Depth { ratio, perplexities, windows, digests };
Depth depth_of(const Reading& reading);

/// A report's JSON, be it ours or InvarLock's.
Field read_document(const fs::path& file);
/// Even a null one counts: a damaged report of ours must not get the lighter checks of a foreign one.
bool has_lockstep_key(const Field& document);

/// Reads a report's folder or JSON file. One that has the key `lockstep` must be whole, and so must a token
/// file beside it. A relative path is looked up under `root`.
Reading read_for_drift(const fs::path& path, const fs::path& root = {});

/// Null where the report has none.
inline const DivergenceRecord* divergence_of(const Reading& reading) {
  return reading.report && reading.report->divergence ? &*reading.report->divergence : nullptr;
}

/// Why two reports cannot be compared token by token, if they cannot.
std::optional<std::string> tokens_fault(const Reading& reference, const Reading& candidate);

/// The subject, and before it the baseline unless its losses are the subject's in both reports.
std::vector<Role> distinct_roles(const Reading& reference, const Reading& candidate);

/// "window 3 (final set)".
std::string window_name(const Reading& reading, size_t window);

/// The value at a place such as "meta.seeds.torch", unless it or a parent is absent or null.
std::optional<Field> find_at(const Field& document, std::string_view place);

/// A string as it is, and any other value as JSON.
std::optional<std::string> text_of(const std::optional<Field>& field);

}  // namespace lockstep
