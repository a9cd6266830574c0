#include <algorithm>
#include <cmath>
#include <numeric>

#include "eval/scoring.hpp"
#include "statistics/bootstrap.hpp"
#include "statistics/statistics.hpp"
#include "support/catch.hpp"

using namespace lockstep;
using Counts = std::vector<std::int64_t>;

TEST_CASE("perplexity is weighted by tokens, not by windows") {
  const SetScores set = summarise(std::vector<float>{1, 1, 1, 5}, Counts{3, 1}, "m");
  CHECK(set.logloss == std::vector<double>{1, 5});
  CHECK(set.perplexity == Approx(std::exp(2.0)).epsilon(1e-15));
}

TEST_CASE("constant differences give a point, and two values stay between them") {
  const Interval point = bca_interval(std::vector{0.1, 0.1, 0.1}, Counts{3, 7, 1}, 0.05, 1000, 1);
  CHECK((point.low == 0.1 && point.high == 0.1));
  const Interval pair = bca_interval(std::vector{1.0, 2.0}, Counts{1, 1}, 0.05, 1000, 1);
  CHECK((pair.low == 1 && pair.high == 2));
}

TEST_CASE("scoring") {
  const WindowPlan plan = plan_windows(std::vector<std::int32_t>(19, 1), {8, 1, 2}, "c");
  float loss = 1;
  const Scorer scorer = [&](const Batch& batch) { return std::vector<float>(batch.ids.size(), loss); };
  const std::vector<WindowBatch> batches = uniform_batches(plan, 2);
  const auto tally_of = [&](const WindowPlan& windows, const std::vector<WindowBatch>& order) {
    Tally tally(windows, "m");
    for (const WindowBatch& batch : order) tally.add(score_batch(scorer, windows, batch));
    return tally;
  };
  const Scores scores = tally_of(plan, batches).take();

  SECTION("keeps the loss of each scored token, and nothing of the padding") {
    WindowPlan counting = plan;
    std::iota(counting.stream.begin(), counting.stream.end(), 0);
    const Scorer echo = [](const Batch& batch) {
      return std::vector<float>(batch.targets.begin(), batch.targets.end());
    };
    std::vector<float> kept = score_batches(echo, counting, batches).losses;
    std::ranges::sort(kept);
    CHECK(kept == std::vector<float>{1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 17, 18});
  }
  SECTION("is proved to repeat, to the last bit") {
    const Tally tally = tally_of(plan, batches);
    CHECK(tally.prove_repeat(score_batch(scorer, plan, batches.back())).held);
    loss = std::nextafter(loss, 2.0F);
    CHECK(!tally.prove_repeat(score_batch(scorer, plan, batches.back())).held);
  }
  SECTION("puts batches in window order, and refuses those of another plan") {
    Tally tally(plan, "m");
    for (const WindowBatch& batch : {batches.back(), batches.front()}) {
      CHECK(!tally.is_complete());
      CHECK(tally.pending().back() == batch.windows.back());
      tally.add(score_batch(scorer, plan, batch));
      loss = 2;
    }
    CHECK((tally.is_complete() && tally.pending().empty()));
    test::check_error(Status::run_failed, {"does not fit"}, [&] { tally.add({{3}, {0}, {1}}); });
    test::check_error(Status::run_failed, {"does not fit"}, [&] { tally.add({{0}, {0}, {1}}); });
    const std::vector<float> losses = tally.take().losses;
    CHECK((losses.front() == 2 && losses.back() == 1));
  }
  SECTION("measures the pairing from what each model was fed") {
    CHECK(match_fraction(scores, scores) == 1);
    WindowPlan other = plan;
    other.stream[1] = 2;
    CHECK(match_fraction(scores, tally_of(other, uniform_batches(other, 3)).take()) == Approx(2.0 / 3));
  }
}
