#include "model/trace_guard.hpp"

#include <algorithm>
#include <cmath>

#include "core/digest.hpp"
#include "core/error.hpp"

namespace lockstep {
namespace {

using Tokens = std::vector<std::int32_t>;

Tokens filled(std::span<const std::int32_t> rows, std::int64_t size) {
  Tokens tokens(size);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = rows[i % rows.size()];
  return tokens;
}

template <typename Rows>
auto first_columns(const Rows& rows, std::int64_t width, std::int64_t count) {
  std::vector<typename Rows::value_type> kept;
  for (auto row = rows.begin(); row != rows.end(); row += width) kept.insert(kept.end(), row, row + count);
  return kept;
}

}  // namespace

FullBatch::FullBatch(const Batch& batch, const ModelOptions& options)
    : ids_(filled(batch.ids, options.batch_size * options.seq_len)),
      targets_(filled(batch.targets, options.batch_size * options.seq_len)),
      seq_len_(options.seq_len) {}

Column check_trace(const std::function<Column(const Batch&)>& losses_of, const Batch& batch,
                   const std::string& id, Dtype dtype) {
  const std::int64_t length = batch.seq_len;
  // Well above the rounding that a change of shape causes in each type.
  const double tolerance = dtype == Dtype::float32 || dtype == Dtype::float64 ? 2e-3 : 1.0;
  const auto expect_same = [&](const Column& a, const Column& b, std::string_view fault) {
    for (size_t i = 0; i < a.size(); ++i) {
      if (std::fabs(a[i] - b[i]) > tolerance) {
        throw bad_input("{} cannot be scored at the shape [{}, {}]: {} (by {:.3g} nats). {}", id,
                        batch.rows(), length, fault, std::fabs(a[i] - b[i]), kBakedShapeAdvice);
      }
    }
  };

  Column losses = losses_of(batch);
  // A model that does not repeat itself cannot be compared with itself. The repeat proof reports it.
  if (bytes_of(losses_of(batch)) != bytes_of(losses)) return losses;

  if (batch.rows() > 1) {
    const auto moved = [&](std::span<const std::int32_t> rows) {
      Tokens tokens(rows.size());
      std::ranges::rotate_copy(rows, rows.begin() + length, tokens.begin());
      return tokens;
    };
    Column again = losses_of({moved(batch.ids), moved(batch.targets), length});
    std::rotate(again.begin(), again.end() - length, again.end());
    expect_same(losses, again, "a window's losses depend on its place in the batch");
  }

  const std::int64_t kept = length * 3 / 4;
  if (kept < 2) return losses;
  const Column early = first_columns(losses, length, kept);
  Tokens altered(batch.ids.begin(), batch.ids.end());
  for (auto row = altered.begin(); row != altered.end(); row += length)
    std::copy(row, row + (length - kept), row + kept);
  expect_same(early, first_columns(losses_of({altered, batch.targets, length}), length, kept),
              "its losses depend on later tokens, so it is not causal");

  Column shortened;
  try {
    shortened =
        losses_of({first_columns(batch.ids, length, kept), first_columns(batch.targets, length, kept), kept});
  } catch (const Error& error) {
    if (error.status() == Status::bad_input)
      return losses;  // It takes our length and no other, which will do.
    throw;
  }
  expect_same(early, shortened, "its losses change when the window is cut short");
  return losses;
}

}  // namespace lockstep
