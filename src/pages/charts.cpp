#include "pages/charts.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace lockstep::pages {
namespace {

// The plot's place in a chart that is 920 by 190.
constexpr double kLeft = 80;
constexpr double kRight = 910;
constexpr double kTop = 18;
constexpr double kBottom = 160;

Html chart(std::string_view description, const Html& marks) {
  return Html::format(
      "<div class=\"wide\"><svg viewBox=\"0 0 920 190\" role=\"img\" aria-label=\"{}\">{}</svg></div>\n",
      description, marks);
}

Html label(double x, double y, const char* anchor, const std::string& text) {
  return Html::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
}

Html rule(const char* style, double y) {
  return Html::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", style, kLeft, y, kRight);
}

std::string decade_name(size_t bin) {
  if (bin == 0) return fmt::format("below {:g}", kDecadeEdges.front());
  return fmt::format("from {:g}", kDecadeEdges.at(bin - 1));
}

}  // namespace

Html gauge(double drift, double band, bool passed) {
  // The band stands at 110 of 150, and a factor of ten is 17.
  const double decades = drift == 0 ? -6 : band == 0 ? 2 : std::clamp(std::log10(drift / band), -6.0, 2.0);
  return Html::format(
      R"(<svg class="gauge" viewBox="0 0 150 14" aria-hidden="true"><path class="grid" d="M8 7H144"/>)"
      R"(<path class="limit" d="M110 0V14"/><circle class="{}" cx="{:.1f}" cy="7" r="4.5"/></svg>)",
      passed ? "pass" : "fail", 110 + 17 * decades);
}

Html difference_chart(std::span<const double> differences, size_t first_window, double mean,
                      Interval interval) {
  const auto [least, most] = std::ranges::minmax(differences);
  const double low = std::min({least, interval.low, 0.0});
  const double high = std::max({most, interval.high, 0.0});
  const auto y = [&](double value) {
    return high == low ? (kTop + kBottom) / 2 : kBottom - (value - low) / (high - low) * (kBottom - kTop);
  };

  Html marks = Html::format(R"(<rect class="interval" x="{}" y="{:.1f}" width="{}" height="{:.1f}"/>)", kLeft,
                            y(interval.high), kRight - kLeft, y(interval.low) - y(interval.high));
  for (const double value : {0.0, low, high}) {
    constexpr double kLineHeight = 14;
    if (value != 0 && std::abs(y(value) - y(0)) < kLineHeight) continue;
    marks += rule("grid", y(value));
    marks += label(kLeft - 8, y(value) + 4, "end", fmt::format("{:.2g}", value));
  }
  marks += rule("mean", y(mean));

  // Where windows outnumber the columns, a column's stroke runs from its least to its greatest.
  const size_t columns = std::min<size_t>(differences.size(), 400);
  Html strokes;
  for (size_t i = 0; i < columns; ++i) {
    const size_t start = i * differences.size() / columns;
    const auto range =
        std::ranges::minmax(differences.subspan(start, (i + 1) * differences.size() / columns - start));
    strokes += Html::format("M{:.1f} {:.1f}V{:.1f}", kLeft + (i + 0.5) / columns * (kRight - kLeft),
                            y(range.min), y(range.max));
  }
  marks += Html::format(R"(<path class="dots" d="{}"/>)", strokes);
  marks += label(kLeft, kBottom + 22, "start", fmt::format("window {}", first_window));
  marks +=
      label(kRight, kBottom + 22, "end", fmt::format("window {}", first_window + differences.size() - 1));
  return chart("The difference in each window's mean loss, in nats", marks);
}

Html spread_chart(const Spread& spread) {
  std::vector<std::int64_t> counts = {spread.tokens - spread.unequal};
  counts.insert(counts.end(), spread.decades.begin(), spread.decades.end());
  const auto tallest = static_cast<double>(std::max<std::int64_t>(std::ranges::max(counts), 1));
  const double step = (kRight - kLeft) / counts.size();

  Html marks = rule("grid", kBottom);
  // A phone has room for every third name.
  Html crowded = label(kLeft - 8, kBottom + 22, "end", "nats");
  for (size_t i = 0; i < counts.size(); ++i) {
    // A few tokens far out are what a reader looks for, so they stay visible.
    const double height = counts[i] == 0 ? 0 : std::max(counts[i] / tallest * (kBottom - kTop), 2.0);
    const double middle = kLeft + (i + 0.5) * step;
    marks += Html::format(R"(<rect class="bar" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
                          middle - 0.4 * step, kBottom - height, 0.8 * step, height);
    marks += label(middle, kBottom - height - 5, "middle", with_commas(counts[i]));
    (i % 3 == 0 ? marks : crowded) +=
        label(middle, kBottom + 22, "middle", i == 0 ? "same bits" : decade_name(i - 1));
  }
  marks += Html::format(R"(<g class="crowded">{}</g>)", crowded);
  return chart("Tokens by the size of their difference in loss", marks);
}

}  // namespace lockstep::pages
