#include "model/trace_guard.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/random.hpp"
#include "support/catch.hpp"

namespace lockstep::test {
namespace {

/// Windows of text over a small vocabulary, of which only the first `length` tokens are not padding.
struct Text {
  Text(std::int64_t rows, std::int64_t width, std::int64_t length, std::uint64_t seed)
      : ids(rows * width), targets(ids.size()), width(width) {
    Random random(seed);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (static_cast<std::int64_t>(i) % width < length)
        ids[i] = 1 + static_cast<std::int32_t>(random.below(3));
      if (i % width > 0) targets[i - 1] = ids[i];
    }
  }
  operator Batch() const { return {ids, targets, width}; }

  std::vector<std::int32_t> ids;
  std::vector<std::int32_t> targets;
  std::int64_t width;
};

/// A model whose loss is `gain` lower wherever it `peeks` at the next id and finds its target.
TraceGuard::Losses peeking(const std::function<bool(std::int64_t)>& peeks, float gain = 0.5F) {
  return [=](const Batch& batch) {
    Column losses(batch.ids.size(), 1);
    for (std::int64_t i = 0; i < std::ssize(losses); ++i) {
      const std::int64_t place = i % batch.seq_len;
      if (place + 1 < batch.seq_len && peeks(place) && batch.ids[i + 1] == batch.targets[i])
        losses[i] -= gain;
    }
    return losses;
  };
}

bool is_refused(TraceGuard& guard, const TraceGuard::Losses& model, const Batch& batch) {
  try {
    guard.check(model, batch);
  } catch (const Error& error) {
    return error.status() == Status::bad_input;
  }
  return false;
}

/// In bfloat16, where only the cuts can catch so small a gain.
int escapes(const TraceGuard::Losses& model, std::int64_t width, std::int64_t length) {
  int count = 0;
  for (int seed = 0; seed < 200; ++seed) {
    TraceGuard guard("model.pt", Dtype::bfloat16, std::to_string(seed));
    if (!is_refused(guard, model, Text(1, width, length, seed))) ++count;
  }
  return count;
}

TEST_CASE("No seed lets a model look ahead inside blocks") {
  const std::int64_t block = GENERATE(2, 3, 32, 128);
  const auto inside = [=](std::int64_t place) { return (place + 1) % block != 0; };
  CHECK(escapes(peeking(inside), 512, 512) == 0);
  CHECK(escapes(peeking(inside), 512, 5) == 0);
  CHECK(escapes(peeking(inside), 2, 2) == 0);
}

TEST_CASE("No seed lets a model look ahead in one quarter of the window") {
  const std::int64_t first = GENERATE(0, 50, 192);
  CHECK(escapes(peeking([=](std::int64_t place) { return place >= first && place < first + 64; }), 256,
                256) == 0);
}

TEST_CASE("A causal model always passes, and a NaN before a cut does not") {
  CHECK(escapes(peeking([](std::int64_t) { return false; }), 64, 60) == 200);
  const auto poisoned = [](const Batch& batch) {
    Column losses = peeking([](std::int64_t) { return true; }, 1)(batch);
    std::ranges::replace(losses, 1.0F, NAN);
    return losses;
  };
  CHECK(escapes(poisoned, 64, 64) == 0);
}

TEST_CASE("A model that behaves on its first batch is caught on a later one") {
  TraceGuard guard("model.pt", Dtype::float32, "0");
  REQUIRE_FALSE(is_refused(guard, peeking([](std::int64_t) { return false; }), Text(2, 64, 64, 0)));
  int refusals = 0;
  for (int batch = 1; batch <= 320; ++batch)
    refusals += is_refused(guard, peeking([](std::int64_t) { return true; }), Text(2, 64, 64, batch)) ? 1 : 0;
  CHECK(refusals > 10);
  CHECK(refusals < 35);
}

}  // namespace
}  // namespace lockstep::test
