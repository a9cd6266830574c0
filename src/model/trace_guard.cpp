// A model is causal if no loss changes when the tokens after it do. So a window is cut, its tail is replaced
// by other text, and the losses before the cut are compared. The shape is the same, so in any type an honest
// model gives the same bits.
//
// A model that sees only the next token shows it in one loss for each cut, and one that looks ahead only
// inside blocks shows nothing at a block's edge. The cuts therefore come in adjacent pairs, of which at most
// one is at an edge, with a pair in each eighth of the window.

#include "model/trace_guard.hpp"

#include <algorithm>
#include <cmath>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/random.hpp"

namespace lockstep {
namespace {

using Tokens = std::vector<std::int32_t>;

constexpr std::int64_t kStrata = 8;
constexpr std::uint64_t kBatchesForEachCut = 16;
/// In nats. It is well above the rounding that a change of shape causes in float32.
constexpr double kTolerance = 2e-3;
/// The same in a narrower type.
constexpr double kNarrowTolerance = 1;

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

/// One batch, its losses, and the changes to it that must not move them.
class Trial {
 public:
  Trial(const std::string& id, const TraceGuard::Losses& losses_of, const Batch& batch, Random random)
      : id_(id), losses_of_(losses_of), batch_(batch), losses_(losses_of(batch)), random_(random) {}

  const Column& losses() const { return losses_; }
  bool repeats() const { return bytes_of(losses_of_(batch_)) == bytes_of(losses_); }

  void move_windows(double tolerance) const {
    if (batch_.rows() == 1) return;
    const auto moved = [&](std::span<const std::int32_t> rows) {
      Tokens tokens(rows.size());
      std::ranges::rotate_copy(rows, rows.begin() + batch_.seq_len, tokens.begin());
      return tokens;
    };
    Column again = losses_of_({moved(batch_.ids), moved(batch_.targets), batch_.seq_len});
    std::rotate(again.begin(), again.end() - batch_.seq_len, again.end());
    expect_same(losses_, again, tolerance, "a window's losses depend on its place in the batch");
  }

  /// Cuts each window somewhere in one of so many `strata`, and then at `count` - 1 places right after that.
  void replace_tails(std::int64_t stratum, std::int64_t strata, int count) {
    std::vector<std::int64_t> cuts;
    for (std::int64_t row = 0; row < batch_.rows(); ++row) {
      const std::int64_t places = std::ssize(text_of(row)) - 1;
      const std::int64_t first = 1 + places * stratum / strata;
      cuts.push_back(first + below(std::max<std::int64_t>(1 + places * (stratum + 1) / strata - first, 1)));
    }
    for (int i = 0; i < count; ++i) {
      cut_at(cuts);
      for (std::int64_t& cut : cuts) ++cut;
    }
  }

  void shorten(double tolerance) const {
    const std::int64_t length = batch_.seq_len;
    const std::int64_t kept = length * 3 / 4;
    if (kept < 2) return;
    Column shortened;
    try {
      shortened = losses_of_(
          {first_columns(batch_.ids, length, kept), first_columns(batch_.targets, length, kept), kept});
    } catch (const Error& error) {
      if (error.status() == Status::bad_input) return;  // It takes our length and no other, which will do.
      throw;
    }
    expect_same(first_columns(losses_, length, kept), shortened, tolerance,
                "its losses change when the window is cut short");
  }

 private:
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_.below(bound)); }

  /// A window without its padding. It keeps two tokens, so that it can be cut.
  std::span<const std::int32_t> text_of(std::int64_t row) const {
    auto ids = batch_.ids.subspan(row * batch_.seq_len, batch_.seq_len);
    while (ids.size() > 2 && ids.back() == 0) ids = ids.first(ids.size() - 1);
    return ids;
  }

  /// Each window goes on from its cut with its own text from another place, which starts with another token.
  void cut_at(std::vector<std::int64_t> cuts) {
    const std::int64_t length = batch_.seq_len;
    Tokens altered(batch_.ids.begin(), batch_.ids.end());
    for (std::int64_t row = 0; row < batch_.rows(); ++row) {
      const auto text = text_of(row);
      const std::int64_t size = std::ssize(text);
      const std::int64_t cut = cuts[row] = std::min(cuts[row], size - 1);
      std::int64_t shift = below(size);
      for (std::int64_t tries = 0; tries < size && text[(cut + shift) % size] == text[cut]; ++tries) ++shift;
      for (std::int64_t t = cut; t < length; ++t) altered[row * length + t] = text[(t + shift) % size];
      if (std::int32_t& first = altered[row * length + cut]; first == text[cut]) first = first == 0 ? 1 : 0;
    }
    const Column again = losses_of_({altered, batch_.targets, length});
    for (std::int64_t row = 0; row < batch_.rows(); ++row) {
      expect_same(std::span(losses_).subspan(row * length, cuts[row]), std::span(again).subspan(row * length),
                  kTolerance, "its losses depend on later tokens, so it is not causal");
    }
  }

  /// A loss that was not finite to begin with is for the scoring to report.
  void expect_same(std::span<const float> before, std::span<const float> after, double tolerance,
                   std::string_view fault) const {
    for (size_t i = 0; i < before.size(); ++i) {
      const double change = std::fabs(before[i] - after[i]);
      if (!std::isfinite(before[i]) || change <= tolerance) continue;
      throw bad_input("{} cannot be scored at the shape [{}, {}]: {} (by {:.3g} nats). {}", id_,
                      batch_.rows(), batch_.seq_len, fault, change, kBakedShapeAdvice);
    }
  }

  const std::string& id_;
  const TraceGuard::Losses& losses_of_;
  const Batch& batch_;
  Column losses_;
  Random random_;
};

}  // namespace

FullBatch::FullBatch(const Batch& batch, std::int64_t rows, std::int64_t seq_len)
    : ids_(filled(batch.ids, rows * seq_len)),
      targets_(filled(batch.targets, rows * seq_len)),
      seq_len_(seq_len) {}

std::optional<Column> TraceGuard::check(const Losses& losses_of, const Batch& batch) {
  Random random(leading_word(Hasher().add(seed_).add(bytes_of(batch.ids)).hex()));
  if (has_passed_ && random.below(kBatchesForEachCut) != 0) return std::nullopt;
  Trial trial(id_, losses_of, batch, random);
  if (has_passed_) {
    trial.replace_tails(0, 1, 1);
    return trial.losses();
  }

  // A model that does not repeat itself cannot be compared with itself. The repeat proof reports it.
  if (!trial.repeats()) return trial.losses();
  const double tolerance =
      dtype_ == Dtype::float32 || dtype_ == Dtype::float64 ? kTolerance : kNarrowTolerance;
  trial.move_windows(tolerance);
  for (std::int64_t stratum = 0; stratum < kStrata; ++stratum) trial.replace_tails(stratum, kStrata, 2);
  trial.shorten(tolerance);
  has_passed_ = true;
  return trial.losses();
}

}  // namespace lockstep
