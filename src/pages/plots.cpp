#include "pages/plots.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "core/portable_math.hpp"
#include "core/text.hpp"

namespace lockstep::pages {
namespace {

/// A plot's marks, placed by shares of its two axes from 0 to 1.
class Plot {
 public:
  static constexpr double kWidth = 440;
  static constexpr double kLineHeight = 15;

  explicit Plot(double height) : height_(height) {}

  static double x(double share) { return 58 + share * (kWidth - 58 - 32); }
  double y(double share) const { return height_ - 44 - share * (height_ - 44 - 18); }

  void add(const Html& marks) { marks_ += marks; }
  void text(double at_x, double at_y, const char* anchor, const std::string& words, const char* style = "") {
    add(Html::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", style, at_x,
                     at_y, anchor, words));
  }
  void level(double share, const char* style) {
    add(Html::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", style, x(0), y(share), x(1)));
  }
  void y_tick(double share, const std::string& words) {
    level(share, "grid");
    text(x(0) - 6, y(share) + 4, "end", words);
  }
  void x_tick(double share, const std::string& words) { text(x(share), y(0) + 18, "middle", words); }

  Html svg(const std::string& description, const std::string& x_title) && {
    text(x(0.5), height_ - 6, "middle", x_title);
    return Html::format("<svg class=\"plot\" viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">{}</svg>\n",
                        kWidth, height_, description, marks_);
  }

 private:
  double height_;
  Html marks_;
};

/// A step of 1, 2 or 5 times a power of ten, of which at most four reach `most`.
double tick_step(double most) {
  double decade = 1;
  while (decade * 4 >= most && decade > 1e-60) decade /= 10;
  for (;; decade *= 10) {
    for (const double step : {1, 2, 5}) {
      if (4 * step * decade >= most) return step * decade;
    }
  }
}

using Tick = std::function<void(double share, double value)>;

/// Draws an axis from 0 to a multiple of `step`, which it returns.
double stepped_axis(double most, double step, const Tick& tick) {
  const double steps = std::max(std::ceil(most / step), 1.0);
  for (int i = 0; i <= steps; ++i) tick(i / steps, i * step);
  return steps * step;
}

double linear_axis(double most, const Tick& tick) {
  return stepped_axis(most, tick_step(most > 0 ? most : 1), tick);
}

int decade_of(double value) {
  return static_cast<int>(std::floor(portable::log(value) / portable::log(10) + 1e-9));
}

std::string power_of_ten(int decade) {
  return decade < -3 || decade > 3 ? fmt::format("1e{}", decade)
                                   : fmt::format("{:g}", portable::pow(10, decade));
}

/// At most `count` characters, with the middle left out: quantized models' names differ at their ends.
std::string short_name(const std::string& name, size_t count) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < name.size(); ++i) {
    if (!continues_character(name[i])) starts.push_back(i);
  }
  if (starts.size() <= count) return name;
  return name.substr(0, starts[count / 4]) + "…" +
         name.substr(starts[starts.size() - (count - count / 4 - 1)]);
}

}  // namespace

Html kl_histogram(std::span<const float> kl) {
  // Bar 0 has the tokens below all the decades that are shown, those of 0 among them.
  constexpr int kDecades = 8;
  const int lowest = decade_of(std::ranges::max(kl)) + 1 - kDecades;
  std::array<std::int64_t, kDecades + 1> counts{};
  for (const float value : kl) ++counts.at(value > 0 ? std::max(decade_of(value) + 1 - lowest, 0) : 0);

  Plot plot(250);
  const auto share = [&](std::int64_t count) {
    return 100 * static_cast<double>(count) / static_cast<double>(kl.size());
  };
  const double top = linear_axis(share(std::ranges::max(counts)), [&](double at, double value) {
    plot.y_tick(at, fmt::format("{:g}%", value));
  });
  const double width = 1.0 / counts.size();
  for (size_t i = 0; i < counts.size(); ++i) {
    // A few tokens far out are what a reader looks for, so they stay visible.
    const double height =
        counts.at(i) == 0 ? 0 : std::max(plot.y(0) - plot.y(share(counts.at(i)) / top), 2.0);
    plot.add(Html::format(
        R"(<rect class="bar" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"><title>{}</title></rect>)",
        Plot::x(i * width) + 1, plot.y(0) - height, Plot::x(width) - Plot::x(0) - 2, height,
        counted(counts.at(i), "token")));
    if (i % 2 == 0) plot.x_tick((i + 1) * width, power_of_ten(lowest + static_cast<int>(i)));
  }
  return std::move(plot).svg("Tokens by their KL", "KL in nats");
}

Html position_plot(std::span<const double> means, std::int64_t span, std::int64_t last_position,
                   const char* quantity, const char* axis) {
  Plot plot(250);
  const double top = linear_axis(
      std::ranges::max(means), [&](double at, double value) { plot.y_tick(at, fmt::format("{:g}", value)); });
  const auto last = static_cast<double>(last_position);
  Html line;
  for (size_t i = 0; i < means.size(); ++i) {
    if (means[i] < 0) continue;
    const double position = (1 + i * span + std::min<double>((i + 1) * span, last)) / 2;
    line += Html::format("{}{:.1f} {:.1f}", line.empty() ? "M" : "L", Plot::x(position / last),
                         plot.y(means[i] / top));
  }
  plot.add(Html::format(R"(<path class="line" d="{}h0"/>)", line));
  const auto step = std::max<std::int64_t>(std::llround(tick_step(last)), 1);
  for (std::int64_t position = 0; position <= last_position; position += step)
    plot.x_tick(position / last, with_commas(position));
  return std::move(plot).svg(fmt::format("{} by {}", quantity, axis), axis);
}

Html curves_plot(std::vector<Curve> curves, Scale scale, const std::string& description, const char* axis) {
  std::vector<double> values;
  double last = 1;
  const bool is_log = scale == Scale::logarithmic;
  for (Curve& curve : curves) {
    for (double& value : curve.values) value = is_log ? portable::log(value) / portable::log(10) : value;
    std::ranges::copy_if(curve.values, std::back_inserter(values), [](double x) { return std::isfinite(x); });
    last = std::max<double>(last, curve.values.size());
  }
  if (values.empty()) return "There is nothing to draw.";
  const auto [least, most] = std::ranges::minmax(values);
  const double unit = std::max(tick_step(most > least ? most - least : 1), is_log ? 1.0 : 0.0);
  const double bottom = std::floor(least / unit) * unit;

  Plot plot(250);
  const double height = stepped_axis(most - bottom, unit, [&](double at, double above) {
    const double value = bottom + above;
    plot.y_tick(at, is_log ? power_of_ten(static_cast<int>(value)) : fmt::format("{:.4g}", value));
  });
  const auto step = std::max<std::int64_t>(std::llround(tick_step(last)), 1);
  for (std::int64_t at = 0; at <= last; at += step) plot.x_tick(at / last, with_commas(at));
  // Okabe and Ito's colours, which those who are colour-blind can tell apart.
  constexpr std::array kColours = {"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"};
  Html key;
  for (size_t i = 0; i < curves.size(); ++i) {
    Html line;
    for (size_t at = 0; at < curves[i].values.size(); ++at) {
      if (!std::isfinite(curves[i].values[at])) continue;
      line += Html::format("{}{:.1f} {:.1f}", line.empty() ? "M" : "L", Plot::x((at + 1) / last),
                           plot.y((curves[i].values[at] - bottom) / height));
    }
    if (line.empty()) continue;
    const char* colour = kColours.at(i % kColours.size());
    const bool is_dashed = i / kColours.size() % 2 == 1;
    plot.add(Html::format(
        R"(<path class="line" style="stroke:{};stroke-dasharray:{}" d="{}m-3 0h6"><title>{}</title></path>)",
        colour, is_dashed ? "5 5" : "none", line, curves[i].name));
    key += Html::format(R"(<span style="border-bottom:3px {} {}">{}</span>&emsp;)",
                        is_dashed ? "dashed" : "solid", colour, curves[i].name);
  }
  return Html::format(R"({}<p class="note">{}</p>)", std::move(plot).svg(description, axis), key);
}

Html size_plot(std::span<const SizedPoint> points, std::optional<double> limit) {
  std::vector<double> values = {limit.value_or(0)};
  for (const SizedPoint& point : points)
    values.insert(values.end(), {point.interval.low, point.kl, point.interval.high});
  std::erase(values, 0);
  if (values.empty()) values = {1e-3};
  // A KL of 0 has no logarithm, and gets the place of one more decade below.
  const bool has_zero = std::ranges::count(points, 0, &SizedPoint::kl) > 0;
  const int lowest = decade_of(std::ranges::min(values)) - (has_zero ? 1 : 0);
  const int decades = decade_of(std::ranges::max(values)) + 1 - lowest;
  const auto share = [&](double kl) {
    return kl > 0 ? (portable::log(kl) / portable::log(10) - lowest) / decades : 0;
  };

  Plot plot(320);
  for (int i = 0; i <= decades; i += 1 + decades / 9)
    plot.y_tick(static_cast<double>(i) / decades, i == 0 && has_zero ? "0" : power_of_ten(lowest + i));
  const double widest = linear_axis(
      static_cast<double>(std::ranges::max(points, {}, &SizedPoint::bytes).bytes),
      [&](double at, double bytes) { plot.x_tick(at, bytes == 0 ? "0" : size_text(std::llround(bytes))); });
  if (limit) plot.level(share(*limit), "mean");

  // From the bottom up, so that a name can move up out of the way of the last.
  std::vector<SizedPoint> sorted(points.begin(), points.end());
  std::ranges::stable_sort(sorted, {}, &SizedPoint::kl);
  double free_y = plot.y(0) - 3;
  for (const SizedPoint& point : sorted) {
    const double x = Plot::x(static_cast<double>(point.bytes) / widest);
    const double y = plot.y(share(point.kl));
    const char* style = point.tone == Tone::pass ? "pass" : point.tone == Tone::fail ? "fail" : "bar";
    plot.add(Html::format(
        R"(<path class="line" d="M{0:.1f} {1:.1f}V{2:.1f}"/>)"
        R"(<circle class="{3}" cx="{0:.1f}" cy="{4:.1f}" r="4"><title>{5}</title></circle>)",
        x, plot.y(share(point.interval.low)), plot.y(share(point.interval.high)), style, y, point.name));
    const bool on_left = x > Plot::x(0.5);
    const double name_y = std::min(y + 4, free_y);
    plot.text(x + (on_left ? -9 : 9), name_y, on_left ? "end" : "start", short_name(point.name, 24), "name");
    free_y = std::max(name_y - Plot::kLineHeight, Plot::kLineHeight);
  }
  return std::move(plot).svg("Mean KL against size", "size of the weights");
}

}  // namespace lockstep::pages
