#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "lockstep/drift.hpp"
#include "report/report.hpp"

namespace lockstep {

/// The device of a report that names none.
inline constexpr std::string_view kUnknownDevice = "unknown";

using BandsByKind = std::map<std::string, Band, std::less<>>;

/// The bands that a check runs under: the tolerance, or else a file or a built-in set, or else the default.
class Bands {
 public:
  Bands(std::optional<double> tolerance, const std::optional<std::filesystem::path>& source);

  /// The band for a candidate. A device that has none is bad input.
  Band of(const ReportLabel& candidate) const;
  const BandsByKind& by_kind() const { return by_kind_; }

 private:
  std::optional<Band> override_;
  std::string source_;
  BandsByKind by_kind_;
};

/// A band's widths under their keys in a bands file.
inline std::array<std::pair<const char*, std::optional<double>>, 5> band_entries(const Band& band) {
  return {{{"ratio", band.ratio},
           {"perplexity", band.perplexity},
           {"window", band.window},
           {"token", band.token},
           {"token_rms", band.token_rms}}};
}

/// The share of `tokens` whose top token may change. One changes where its two largest logits are closer than
/// the noise, so the share is about the noise in nats. Two more tokens allow for chance in a small sample.
inline double top1_band(const Band& band, std::int64_t tokens) {
  return band.window == 0 ? 0 : band.window + 2 / static_cast<double>(tokens);
}

/// A bands file that reads back as exactly these.
std::string bands_yaml(const BandsByKind& bands);

}  // namespace lockstep
