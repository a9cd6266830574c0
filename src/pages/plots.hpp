#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pages/html.hpp"
#include "statistics/bootstrap.hpp"

/// Inline SVG with axes. A plot is small enough for a phone, and two fit side by side.
namespace lockstep::pages {

/// How many tokens have a KL in each power of ten.
Html kl_histogram(std::span<const float> kl);

/// A line through `means`, of which each is over `span` positions from position 1 on. It passes over
/// those that are negative, as where no token is scored. `quantity` and `axis` name them.
Html position_plot(std::span<const double> means, std::int64_t span, std::int64_t last_position,
                   const char* quantity = "Mean KL", const char* axis = "position in the window");

struct Curve {
  std::string name;
  std::vector<double> values;  ///< At 1, 2 and so on. Those that are not finite are passed over.
};

enum class Scale { linear, logarithmic };

/// Lines over a range that fits them, and a key below. A logarithmic scale passes over zeros too.
Html curves_plot(std::vector<Curve> curves, Scale scale, const std::string& description, const char* axis);

struct SizedPoint {
  std::string name;
  std::int64_t bytes = 0;
  double kl = 0;
  Interval interval;
  Tone tone = Tone::neutral;
};

/// KL on a logarithmic scale against size, with a line at `limit`.
Html size_plot(std::span<const SizedPoint> points, std::optional<double> limit);

}  // namespace lockstep::pages
