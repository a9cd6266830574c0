#include "report/plan_table.hpp"

#include <algorithm>
#include <numeric>

namespace lockstep {

TokenTable table_of_plan(const WindowPlan& plan, const Columns& columns) {
  TokenTable table{.seq_len = plan.rules.seq_len};
  table.ids.resize(plan.windows.size() * table.seq_len);
  table.scored.resize(table.ids.size());
  for (size_t w = 0; w < plan.windows.size(); ++w) {
    std::ranges::copy(plan.tokens(w), &table.ids[w * table.seq_len]);
    std::fill_n(&table.scored[w * table.seq_len + plan.windows[w].context], plan.windows[w].scored(), 1);
  }
  for (const auto& [name, values] : columns) {
    Column& laid_out = table.columns[name] = Column(table.scored.size());
    for (size_t i = 0, next = 0; i < laid_out.size(); ++i) {
      if (table.scored[i] != 0) laid_out[i] = values[next++];
    }
  }
  return table;
}

WindowPlan plan_of_rows(const TokenTable& table, std::span<const std::int64_t> rows) {
  WindowPlan plan{.rules = {.seq_len = table.seq_len, .stride = table.seq_len}};
  for (const std::int64_t row : rows) {
    const auto scored = std::span(table.scored).subspan(row * table.seq_len, table.seq_len);
    const auto ids = std::span(table.ids).subspan(row * table.seq_len, 1 + std::ranges::count(scored, 1));
    add_document(plan, {ids.begin(), ids.end()});
  }
  return plan;
}

WindowPlan plan_of_table(const TokenTable& table) {
  std::vector<std::int64_t> rows(table.ids.size() / table.seq_len);
  std::iota(rows.begin(), rows.end(), 0);
  return plan_of_rows(table, rows);
}

}  // namespace lockstep
