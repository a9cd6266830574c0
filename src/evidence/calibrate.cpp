#include "lockstep/calibrate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>

#include "core/escape.hpp"
#include "core/names.hpp"
#include "core/publication.hpp"
#include "drift/bits.hpp"
#include "drift/checks.hpp"
#include "drift/comparable.hpp"
#include "evidence/audit.hpp"
#include "report/read.hpp"

namespace lockstep {
namespace {

/// About the spacing of float32 at a loss of 10. Pilots that happen to agree justify nothing narrower.
constexpr double kNarrowest = 1e-6;

/// The next of 1, 2, 5, 10, 20 and so on, times kNarrowest.
double round_up(double width) {
  for (double decade = 1;; decade *= 10) {
    for (const double step : {1.0, 2.0, 5.0}) {
      const double round = step * decade / (1 / kNarrowest);
      if (round >= width) return round;
    }
  }
}

const Report& pilot_report(const Reading& reading) {
  if (!reading.report)
    throw bad_input("{} was not written by Lockstep, so it has no tokens to calibrate on.",
                    printable(reading.label.path));
  // TF32 fails one proof by design. It must still have repeated itself.
  const bool as_asked = reading.report->context.tf32 &&
                        std::ranges::all_of(reading.report->determinism.proofs, [](const Proof& proof) {
                          return proof.held || proof.name == "tf32";
                        });
  if (!as_asked) require_deterministic(reading);
  return *reading.report;
}

/// The narrower of the two models' types, which causes most of the drift.
std::string narrowest_dtype(const Report& report) {
  constexpr std::array kByPrecision = {Dtype::bfloat16, Dtype::float16, Dtype::float32, Dtype::float64};
  return std::ranges::min(dtype_of(report, report.baseline), dtype_of(report, report.subject), {},
                          [&](const std::string& name) {
                            return std::ranges::find(kByPrecision, value_named<Dtype>(kDtypeNames, name));
                          });
}

/// The checks' drifts, under a band that has every key.
Pilot measure(const Reading& reference, const Reading& reading, Dtype dtype) {
  const Report& report = pilot_report(reading);
  Pilot pilot{.report = reading.label,
              .reference = reference.label.path,
              .precision = precision_of(report),
              .sets_bands = narrowest_dtype(report) == name_of(dtype) && !report.context.tf32};
  for (const DriftCheck& check : run_checks(reference, reading, {.token = 0, .token_rms = 0})) {
    if (!check.measurement) continue;
    const double drift = check.measurement->drift;
    const auto widen = [&](auto& width) {
      width = std::max<double>(std::optional(width).value_or(0), drift);
    };
    if (check.name == "ratio") widen(pilot.drift.ratio);
    if (check.name.ends_with("_perplexity") || check.name == "kl_mean") widen(pilot.drift.perplexity);
    if (check.name.starts_with("worst_window")) widen(pilot.drift.window);
    if (check.name.starts_with("worst_token")) widen(pilot.drift.token);
    if (check.name.starts_with("token_rms")) widen(pilot.drift.token_rms);
  }
  return pilot;
}

/// Exact reports that differ show a fault, which must not become a band.
void require_equal_bits(const std::list<Reading>& earlier, const Reading& reading) {
  for (const Reading& other : earlier) {
    if (!promise_equal_bits(other, reading) || !work_differences(other, reading).empty()) continue;
    for (const DriftCheck& check : check_bits(other, reading)) {
      if (check.passed) continue;
      throw Error(Status::check_failed,
                  printable(fmt::format("The exact reports {} and {} differ, so nothing was written: {}.",
                                        other.label.path, reading.label.path, check.detail)));
    }
  }
}

std::vector<Pilot> measure_pilots(const CalibrateOptions& options) {
  std::list<Reading> references;
  std::list<Reading> exact;
  std::vector<Pilot> pilots;
  for (const fs::path& path : options.reports) {
    // A report that does not verify fails a check here, whichever of its files is at fault.
    if (has_lockstep_key(read_document(report_file(path)))) require_sound(path);
    Reading reading = read_for_drift(path);
    const Report& report = pilot_report(reading);
    require_equal_bits(exact, reading);
    if (arithmetic_of(reading) != 0) exact.push_back(reading);
    const auto reference = std::ranges::find_if(
        references, [&](const Reading& other) { return work_differences(other, reading).empty(); });
    if (reference != references.end()) {
      pilots.push_back(measure(*reference, reading, options.dtype));
    } else {
      require_deterministic(reading);
      if (const std::string dtype = narrowest_dtype(report);
          dtype.ends_with("16") && dtype != name_of(options.dtype)) {
        throw bad_input("{} would be a reference, and is in {}. Give the most precise report first.",
                        printable(reading.label.path), dtype);
      }
      references.push_back(std::move(reading));
    }
  }
  for (const Reading& reference : references) {
    if (std::ranges::count(pilots, reference.label.path, &Pilot::reference) > 0) continue;
    // It was most likely meant as a pilot of the first, so say what keeps them apart.
    require_comparable(&reference == &references.front() ? references.back() : references.front(), reference);
    throw bad_input("{} has nothing to be compared with. Give a reference and then its pilots.",
                    printable(reference.label.path));
  }
  return pilots;
}

BandsByKind derive_bands(const std::vector<Pilot>& pilots, const CalibrateOptions& options) {
  BandsByKind bands;
  for (const Pilot& pilot : pilots) {
    if (!pilot.sets_bands) continue;
    Band& band = bands[std::string(device_kind(pilot.report.device))];
    const auto widened = [&](std::optional<double> width, std::optional<double> drift) {
      return std::max(width.value_or(0), round_up(options.margin * drift.value_or(0)));
    };
    // With one model as baseline and subject the ratio never drifts. With two, it drifts as they do.
    band = {widened(band.ratio, std::max(pilot.drift.ratio, pilot.drift.perplexity)),
            widened(band.perplexity, pilot.drift.perplexity), widened(band.window, pilot.drift.window),
            widened(band.token, pilot.drift.token), widened(band.token_rms, pilot.drift.token_rms)};
  }
  return bands;
}

void judge(Pilot& pilot, const Band& band) {
  const auto drifts = band_entries(pilot.drift);
  const auto widths = band_entries(band);
  for (size_t i = 0; i < drifts.size(); ++i) {
    if (widths.at(i).second && drifts.at(i).second > widths.at(i).second)
      pilot.outside.emplace_back(drifts.at(i).first);
  }
}

}  // namespace

CalibrateResult calibrate(const CalibrateOptions& options) {
  if (!std::isfinite(options.margin) || options.margin < 1)
    throw bad_input("--margin must be a finite number, 1 or more, not {}.", options.margin);
  if (options.out && options.out == options.table_out)
    throw bad_input("--out and --table-out need a file each.");
  const std::optional<Publication> table(options.table_out);
  if (options.reports.empty()) throw bad_input("Give a reference and then its pilots.");
  CalibrateResult result{.pilots = measure_pilots(options)};
  if (options.bands) {
    if (std::ranges::none_of(result.pilots, &Pilot::sets_bands))
      throw bad_input("No pilot is in {}, so none would be judged. Pass the --dtype that the bands are for.",
                      name_of(options.dtype));
    result.bands = Bands(std::nullopt, options.bands).by_kind();
    result.basis = fmt::format("The bands are those of {}.", options.bands->string());
  } else {
    result.bands = derive_bands(result.pilots, options);
    result.basis =
        fmt::format("Each band is {:g} times the largest drift of its device's {} pilots, rounded up.",
                    options.margin, name_of(options.dtype));
  }
  for (Pilot& pilot : result.pilots) {
    const auto band = result.bands.find(device_kind(pilot.report.device));
    if (band == result.bands.end()) {
      throw bad_input("There is no band for the device of {}. {}", printable(pilot.report.path),
                      options.bands
                          ? "Choose --bands that have one."
                          : fmt::format("Add a {} pilot on it, or pass the --dtype that the bands are for.",
                                        name_of(options.dtype)));
    }
    judge(pilot, band->second);
  }
  result.passed = std::ranges::all_of(
      result.pilots, [](const Pilot& pilot) { return !pilot.sets_bands || pilot.outside.empty(); });

  Files files;
  if (options.out)
    files.emplace_back(*options.out,
                       fmt::format("# {}\n{}", printable(result.basis), bands_yaml(result.bands)));
  if (options.table_out) files.emplace_back(*options.table_out, calibration_markdown(result));
  write_files({}, files);
  if (table) table->discard_earlier();
  return result;
}

}  // namespace lockstep
