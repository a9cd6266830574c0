#include <algorithm>
#include <cmath>

#include "core/digest.hpp"
#include "core/random.hpp"
#include "support/catch.hpp"
#include "weights/rounding.hpp"

using namespace lockstep;

namespace {

std::vector<float> all_values(const Weight& weight, int threads = 1) {
  std::vector<float> values(weight.rows() * weight.width());
  weight.read_all(values, threads);
  return values;
}

}  // namespace

TEST_CASE("each stored type gives its values as floats") {
  const std::vector<std::uint16_t> halves = {0x3c00, 0xc500, 0x0001, 0x7bff};
  CHECK(all_values(Weight({"F16", {2, 2}, bytes_of(halves)})) == std::vector<float>{1, -5, 0x1p-24, 65504});
  CHECK(all_values(Weight({"BF16", {2}, bytes_of(halves).substr(0, 4)})) ==
        std::vector<float>{0x1p-7, -2048});
  const std::vector<double> doubles = {0.1};
  CHECK(all_values(Weight({"F64", {}, bytes_of(doubles)})) == std::vector{0.1F});
  CHECK(!Weight({"I16", {4}, bytes_of(halves)}).is_readable());
}

TEST_CASE("a rounded weight's values do not depend on which rows are read together") {
  constexpr std::int64_t kRows = 700;
  constexpr std::int64_t kWidth = 1000;
  std::vector<float> stored(kRows * kWidth);
  Random random(1);
  for (float& value : stored) value = static_cast<float>(random.uniform());
  const Weight weight =
      rounded(Weight({"F32", {kRows, kWidth}, bytes_of(stored)}), {Rounding::Mode::stochastic, 2}, 7);

  std::vector<float> at_once(stored.size());
  weight.read(0, at_once);
  CHECK(std::ranges::equal(
      at_once, stored, [](float a, float b) { return std::fmod(a, 0.25) == 0 && std::abs(a - b) < 0.25; }));
  CHECK((all_values(weight, 3) == at_once));
}
