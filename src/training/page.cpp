#include "training/page.hpp"

#include "core/text.hpp"
#include "pages/plots.hpp"
#include "training/summary.hpp"

namespace lockstep::training {
namespace {

using pages::Html;

Html table_of(const diagnose::Table& table) {
  pages::Row head;
  for (const auto& column : table.rows.front().items())
    head.emplace_back(replace_all(column.key(), "_", " "));
  std::vector<pages::Row> rows;
  for (const Json& cells : table.rows) {
    rows.emplace_back();
    for (const Json& cell : cells) rows.back().push_back(pages::estimate(cell.get<std::string>()));
  }
  return pages::section(table.title, pages::table("l" + std::string(head.size() - 1, 'r'), head, rows));
}

/// For each condition, the mean over its runs.
std::vector<pages::Curve> curves_of(const Plan& plan, const Runs& runs, double Epoch::*measure) {
  std::vector<pages::Curve> curves;
  for (const std::string& name : names_of(plan)) {
    const bool is_yardstick = measure == &Epoch::distance && curves.empty();
    const std::span own(runs[curves.size()]);
    // The yardstick is the second seed's distance from the first.
    const auto shown = is_yardstick ? own.subspan(1, own.size() > 1 ? 1 : 0) : own;
    curves.push_back({is_yardstick ? "another seed" : name});
    for (const Run& run : shown) {
      curves.back().values.resize(run.epochs.size());
      for (size_t i = 0; i < run.epochs.size(); ++i)
        curves.back().values[i] += run.epochs[i].*measure / shown.size();
    }
  }
  return curves;
}

}  // namespace

std::string page_of(const Plan& plan, const Runs& runs, const diagnose::Diagnosis& summary) {
  const auto plot = [&](const char* caption, double Epoch::*measure, pages::Scale scale) {
    return pages::figure(caption,
                         pages::curves_plot(curves_of(plan, runs, measure), scale, caption, "epoch"));
  };
  Html plots = plot("Accuracy on the test images", &Epoch::accuracy, pages::Scale::linear);
  plots += plot("Training loss", &Epoch::loss, pages::Scale::linear);
  plots += plot("Distance from the first condition's weights, as a share of their length", &Epoch::distance,
                pages::Scale::logarithmic);
  Html body = pages::verdict("Training study", pages::Tone::neutral,
                             kArchitectureNames.at(static_cast<size_t>(plan.model)), summary.summary,
                             summary.notices);
  body += table_of(summary.tables.back());
  body += pages::section("By epoch, as means over the seeds",
                         Html::format(R"(<div class="plots">{}</div>)", plots));
  body += table_of(summary.tables.front());
  return pages::document("Training study", body);
}

}  // namespace lockstep::training
