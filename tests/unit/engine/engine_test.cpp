#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "engine/tally.hpp"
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
  float value = 1;
  const auto scorer = [&](const Batch& batch) {
    return Columns{{kLoss, Column(batch.ids.size(), 3)}, {"other", Column(batch.ids.size(), value)}};
  };
  const std::vector<WindowBatch> batches = cut_batches(plan, all_windows(plan), 2);
  Tally tally(plan, "m");

  SECTION("keeps the value of each scored token, and nothing of the padding") {
    WindowPlan counting = plan;
    std::iota(counting.stream.begin(), counting.stream.end(), 0);
    const auto echo = [](const Batch& batch) {
      return Columns{{kLoss, Column(batch.targets.begin(), batch.targets.end())}};
    };
    for (const WindowBatch& batch : batches) tally.add(score_batch(counting, batch, echo));
    Column kept = tally.take().at(kLoss);
    std::ranges::sort(kept);
    CHECK(kept == Column{1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 17, 18});
  }
  SECTION("is proved to repeat, to the last bit of every column") {
    for (const WindowBatch& batch : batches) tally.add(score_batch(plan, batch, scorer));
    CHECK(tally.prove_repeat(score_batch(plan, batches.back(), scorer)).held);
    value = std::nextafter(value, 2.0F);
    CHECK(!tally.prove_repeat(score_batch(plan, batches.back(), scorer)).held);
  }
  SECTION("puts batches in window order, and refuses those of another plan") {
    for (const WindowBatch& batch : {batches.back(), batches.front()}) {
      CHECK(tally.pending().back() == batch.windows.back());
      tally.add(score_batch(plan, batch, scorer));
      value = 2;
    }
    CHECK(tally.pending().empty());
    const Column whole(plan.windows[0].scored());
    for (const ScoredBatch& other :
         {ScoredBatch{{3}, {{kLoss, whole}, {"other", whole}}},
          ScoredBatch{{0}, {{kLoss, whole}, {"other", Column(9)}}}, ScoredBatch{{0}, {{kLoss, whole}}}})
      test::check_error(Status::run_failed, {"does not fit"}, [&] { tally.add(other); });
    const Column values = tally.take().at("other");
    CHECK((values.front() == 2 && values.back() == 1));
  }
}

TEST_CASE("the windows of some batches are cut into just those batches") {
  WindowPlan plan{.rules = {.seq_len = 40, .stride = 40}};
  Random random(1);
  for (int i = 0; i < 60; ++i) add_document(plan, std::vector<std::int32_t>(2 + random.below(70)));
  for (const Batching batching : {Batching::uniform, Batching::fitted}) {
    std::vector<Windows> chosen;
    Windows windows;
    for (const WindowBatch& batch : cut_batches(plan, all_windows(plan), 3, batching)) {
      if (random.below(2) == 0) continue;
      chosen.push_back(batch.windows);
      std::ranges::copy(batch.windows, std::back_inserter(windows));
    }
    std::ranges::sort(windows);
    CHECK(chosen.size() > 5);
    CHECK(std::ranges::equal(cut_batches(plan, windows, 3, batching), chosen, {}, &WindowBatch::windows));
  }
}
