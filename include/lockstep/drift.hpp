#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/divergence.hpp"
#include "lockstep/error.hpp"

namespace lockstep {

/// How far a candidate may stand from the reference.
struct Band {
  double ratio = 0;                 ///< Absolute.
  double perplexity = 0;            ///< Relative to the reference's.
  double window = 0;                ///< In nats, as are those below.
  std::optional<double> token;      ///< For any one token's loss.
  std::optional<double> token_rms;  ///< For the root mean square over all tokens.
};

struct DriftOptions {
  /// Each is a report's folder or its JSON file, or a sweep's folder.
  std::filesystem::path reference;
  std::vector<std::filesystem::path> candidates;
  /// Overrides the bands of every device: this for the ratio and the perplexities, five times it for a
  /// window.
  std::optional<double> tolerance;
  /// A YAML or JSON file, or the built-in set "fp32", in place of the default bands. A built-in name
  /// comes before a file of that name.
  std::optional<std::filesystem::path> bands;
  /// Each must be the device of the reference or of a candidate. "cuda" stands for any "cuda:N".
  std::vector<std::string> require_devices;
  /// A folder for drift.json, drift.md, drift.junit.xml and drift.html.
  std::optional<std::filesystem::path> summary_out;
};

/// One quantity in two reports, and how far apart they may be.
struct Measurement {
  double reference = 0;
  double candidate = 0;
  double drift = 0;
  double band = 0;
  std::string unit;  ///< Of the drift and the band: "absolute", "relative" (to the reference) or "nats".
};

struct DriftCheck {
  std::string name;  ///< "subject_bits", "ratio", "subject_final_perplexity", "worst_window".
  bool passed = false;
  std::string detail;                      ///< Where the check found what it found, or empty.
  std::optional<Measurement> measurement;  ///< Absent from a check that has no band.
};

/// A field whose value is not the same in two reports. A report that lacks the field has no value.
struct Difference {
  std::string field;  ///< Its place in the JSON, such as "lockstep.dtype".
  std::optional<std::string> reference;
  std::optional<std::string> candidate;
};

struct ReportLabel {
  std::string path;    ///< As it was given.
  std::string device;  ///< "unknown" where the report names none.
};

struct CandidateDrift {
  ReportLabel report;
  bool passed = false;
  /// Both reports are exact, in one version of the arithmetic, so the losses had to have the same bits.
  bool bit_for_bit = false;
  std::vector<DriftCheck> checks;
  std::vector<Difference> context;   ///< How the two runs differed, in ways that are allowed.
  std::vector<std::string> notices;  ///< What could not be checked, and the reports' caveats.
  /// After a failure, the shell command that bisects the worst window. Empty if the reports lack the tokens.
  std::string bisect;
  std::string reference;   ///< Where the reference is a sweep, the path of its report of this subject.
  std::string unequal_to;  ///< An earlier exact candidate whose bits it had to have and has not, or empty.
  std::string
      not_compared;  ///< What only a missing token file, or a thinner report, kept from being checked.
};

struct RequiredDevice {
  std::string device;
  bool present = false;
  std::string stub;  ///< A report that names the device, and says too little to count. Or empty.
};

/// What one report says of its subject.
struct GatedReport {
  std::string path;
  std::vector<Gate> gates;
  std::string interval_caveat;  ///< That there are too few windows for what the gates judge, or empty.
};

struct DriftResult {
  bool passed = false;  ///< Every candidate passed, and every required device is present.
  ReportLabel reference;
  std::vector<CandidateDrift> candidates;
  std::vector<RequiredDevice> required_devices;
  /// The other subjects of a sweep that single reports were set against.
  std::vector<std::string> not_compared;
  /// The compared reports that have gates. Devices can agree on a subject that failed, so `passed` leaves
  /// these out.
  std::vector<GatedReport> gated;
  bool gates_passed = true;
};

/// Checks each candidate against the reference and writes the summaries, if asked, whatever the verdict.
/// Throws an Error with Status::bad_input for reports that are damaged or cannot be compared. Earlier
/// summaries are then in the folder .previous inside `summary_out`.
DriftResult check_drift(const DriftOptions& options);

/// The result in each of its forms. Text from paths and reports is escaped for that form.
std::string drift_table(const DriftResult& result);
std::string drift_json(const DriftResult& result);
std::string drift_markdown(const DriftResult& result);
std::string drift_junit(const DriftResult& result);

}  // namespace lockstep
