#include "eval/scoring.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

void require_finite(std::span<const float> losses, const WindowPlan& plan, size_t w,
                    const std::string& name) {
  const auto bad = std::ranges::find_if_not(losses, [](float loss) { return std::isfinite(loss); });
  if (bad == losses.end()) return;
  const Window& window = plan.windows[w];
  throw run_failed(
      "The loss of {} is {} in window {}, at token {} (the window starts at token {} of the corpus). "
      "Check its weights, or try a wider --dtype.",
      name, std::isnan(*bad) ? "NaN" : "infinite", w, window.context + (bad - losses.begin()), window.offset);
}

}  // namespace

std::uint64_t fed_hash(std::span<const std::int32_t> tokens) { return sha256_word(bytes_of(tokens)); }

ScoredBatch score_batch(const Scorer& score, const WindowPlan& plan, const WindowBatch& batch) {
  ScoredBatch scored{.windows = {batch.windows.begin(), batch.windows.end()}};
  std::vector<std::int32_t> ids(batch.windows.size() * batch.width);
  std::vector<std::int32_t> targets(ids.size());
  for (size_t row = 0; row < batch.windows.size(); ++row) {
    const std::vector<std::int32_t> tokens = plan.tokens(batch.windows[row]);
    std::copy_n(tokens.begin(), std::min<std::int64_t>(std::ssize(tokens), batch.width),
                &ids[row * batch.width]);
    std::copy(tokens.begin() + 1, tokens.end(), &targets[row * batch.width]);
    scored.fed.push_back(fed_hash(tokens));
  }
  const std::vector<float> losses = score({ids, targets, batch.width});
  for (size_t row = 0; row < batch.windows.size(); ++row) {
    const Window& window = plan.windows[batch.windows[row]];
    const auto kept = std::span(losses).subspan(row * batch.width + window.context - 1, window.scored());
    scored.losses.insert(scored.losses.end(), kept.begin(), kept.end());
  }
  return scored;
}

ScoredBatch score_batches(const Scorer& score, const WindowPlan& plan, std::span<const WindowBatch> batches) {
  ScoredBatch scored;
  for (const WindowBatch& batch : batches) scored.append(score_batch(score, plan, batch));
  return scored;
}

std::vector<std::vector<float>> batch_losses(const Scorer& score, const WindowPlan& plan,
                                             const WindowBatch& batch) {
  const ScoredBatch scored = score_batch(score, plan, batch);
  std::vector<std::vector<float>> rows;
  auto next = scored.losses.begin();
  for (const size_t w : batch.windows) {
    rows.emplace_back(next, next + plan.windows[w].scored());
    next += plan.windows[w].scored();
  }
  return rows;
}

Tally::Tally(const WindowPlan& plan, std::string name)
    : plan_(plan), name_(std::move(name)), starts_{0}, done_(plan.windows.size()) {
  for (const Window& window : plan.windows) starts_.push_back(starts_.back() + window.scored());
  scores_ = {std::vector<float>(starts_.back()), std::vector<std::uint64_t>(plan.windows.size())};
  progress_ = {.task = "Scoring " + name_, .unit = "tokens", .total = starts_.back()};
}

void Tally::require_fit(const ScoredBatch& batch) const {
  std::int64_t count = 0;
  const bool known = std::ranges::all_of(batch.windows, [&](std::uint64_t w) { return w < done_.size(); });
  if (known) {
    for (const size_t w : batch.windows) count += plan_.windows[w].scored();
  }
  if (!known || count != std::ssize(batch.losses))
    throw run_failed("A batch of {} from a journal or another rank does not fit the plan.", name_);
}

void Tally::add(const ScoredBatch& batch) {
  require_fit(batch);
  const std::int64_t before = progress_.done;
  std::span<const float> rest = batch.losses;
  for (size_t row = 0; row < batch.windows.size(); ++row) {
    const size_t w = batch.windows[row];
    const std::span<const float> losses = rest.first(plan_.windows[w].scored());
    rest = rest.subspan(losses.size());
    require_finite(losses, plan_, w, name_);
    if (done_[w]) continue;
    done_[w] = true;
    std::ranges::copy(losses, &scores_.losses[starts_[w]]);
    scores_.fed[w] = batch.fed[row];
    progress_.done += std::ssize(losses);
  }
  if (observer_ != nullptr && progress_.done > before) observer_->progress(progress_);
}

std::vector<std::uint64_t> Tally::pending() const {
  std::vector<std::uint64_t> windows;
  for (size_t w = 0; w < done_.size(); ++w) {
    if (!done_[w]) windows.push_back(w);
  }
  return windows;
}

void Tally::report_to(const Observer& observer) {
  observer_ = &observer;
  progress_.total -= std::exchange(progress_.done, 0);
  if (progress_.total > 0) observer.progress(progress_);
}

Proof Tally::prove_repeat(const ScoredBatch& again) const {
  require_fit(again);
  auto next = again.losses.begin();
  for (const size_t w : again.windows) {
    for (std::int64_t i = 0; i < plan_.windows[w].scored(); ++i, ++next) {
      const float before = scores_.losses[starts_[w] + i];
      if (std::bit_cast<std::uint32_t>(before) == std::bit_cast<std::uint32_t>(*next)) continue;
      return {"repeat", false,
              fmt::format("token {} of window {} had the loss {} and then {}", plan_.windows[w].context + i,
                          w, before, *next)};
    }
  }
  return {"repeat", true,
          fmt::format("{} scored again gave the same bits", counted(std::ssize(again.windows), "window"))};
}

std::vector<WindowBatch> repeated_batches(std::span<const WindowBatch> batches) {
  if (batches.size() == 1) return {batches.front()};
  return {batches.front(), batches.back()};
}

double match_fraction(const Scores& baseline, const Scores& subject) {
  std::int64_t matched = 0;
  for (size_t w = 0; w < std::min(baseline.fed.size(), subject.fed.size()); ++w) {
    if (baseline.fed[w] == subject.fed[w]) ++matched;
  }
  return static_cast<double>(matched) /
         static_cast<double>(std::max(baseline.fed.size(), subject.fed.size()));
}

std::string losses_digest(const Scores& scores) { return sha256(bytes_of(scores.losses)); }

}  // namespace lockstep
