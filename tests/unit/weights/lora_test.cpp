#include "weights/lora.hpp"

#include <algorithm>
#include <cmath>

#include "core/digest.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "support/catch.hpp"
#include "weights/adapter_config.hpp"

using namespace lockstep;

namespace {

std::vector<float> drawn(std::int64_t count, std::uint64_t seed) {
  std::vector<float> values(count);
  Random random(seed);
  for (float& value : values) value = static_cast<float>(random.uniform() - 0.5);
  return values;
}

/// Sizes that no vector's width divides.
struct LoraCase {
  static constexpr std::int64_t kOutputs = 75;
  static constexpr std::int64_t kInputs = 101;
  static constexpr std::int64_t kRank = 5;
  static constexpr float kScale = 1.7F;

  bool inputs_first;
  bool dora;
  std::vector<float> w = drawn(kOutputs * kInputs, 1);
  std::vector<float> a = drawn(kRank * kInputs, 2);
  std::vector<float> b = drawn(kOutputs * kRank, 3);
  std::vector<float> m = drawn(kOutputs, 4);

  Weight weight() const {
    Lora lora{Weight({"F32", {kRank, kInputs}, bytes_of(a)}), Weight({"F32", {kOutputs, kRank}, bytes_of(b)}),
              kScale, std::nullopt, inputs_first};
    if (dora) lora.magnitude = Weight({"F32", {kOutputs}, bytes_of(m)});
    const auto shape = inputs_first ? Weight::Shape{kInputs, kOutputs} : Weight::Shape{kOutputs, kInputs};
    return adapted(Weight({"F32", shape, bytes_of(w)}), lora);
  }

  /// The steps of docs/adapters.md, one value at a time.
  std::vector<float> by_definition() const {
    std::vector<float> values = w;
    for (std::int64_t o = 0; o < kOutputs; ++o) {
      const auto at = [&](std::int64_t i) -> float& {
        return values[inputs_first ? i * kOutputs + o : o * kInputs + i];
      };
      std::array<double, 8> partial{};
      for (std::int64_t i = 0; i < kInputs; ++i) {
        float sum = 0;
        for (std::int64_t k = 0; k < kRank; ++k) sum += b[o * kRank + k] * a[k * kInputs + i];
        at(i) += kScale * sum;
        partial[i % 8] += double{at(i)} * at(i);
      }
      const auto gain =
          static_cast<float>(m[o] / std::sqrt(std::accumulate(partial.begin(), partial.end(), 0.0)));
      for (std::int64_t i = 0; dora && i < kInputs; ++i) at(i) *= gain;
    }
    return values;
  }
};

AdapterConfig config_with(const std::string& options) {
  return parse_adapter_config(R"({"peft_type": "LORA", )" + options + "}", "config");
}

}  // namespace

TEST_CASE("an adapted weight has the bits of its definition, however its rows are read") {
  const LoraCase lora{GENERATE(false, true), GENERATE(false, true)};
  const Weight weight = lora.weight();
  std::vector<float> values(lora.w.size());
  weight.read(0, values);
  CHECK((bytes_of(values) == bytes_of(lora.by_definition())));

  std::vector<float> by_row(values.size());
  parallel_for(weight.rows(), 3, [&](size_t task) {
    const std::int64_t row = static_cast<std::int64_t>(task) * 7 % weight.rows();
    weight.read(row, std::span(by_row).subspan(row * weight.width(), weight.width()));
  });
  CHECK((by_row == values));
}

TEST_CASE("what an adapted weight puts into a digest stays as it is") {
  const LoraCase lora{true, true};
  const Weight weight = lora.weight();
  CHECK(weight.encoding() == "lora(F32) rank 5 scale 3fd9999a in-out a(F32) b(F32) magnitude(F32)");
  const std::vector expected = {bytes_of(lora.w), bytes_of(lora.a), bytes_of(lora.b), bytes_of(lora.m)};
  CHECK(std::ranges::equal(weight.parts(), expected, {}, &StoredTensor::bytes));
}

TEST_CASE("the first pattern in the file that matches whole parts of a name gives its rank") {
  const AdapterConfig config = config_with(
      R"("target_modules": [], "r": 1, "rank_pattern": {"up": 2, "1.mlp.up": 3, "^mlp.down": 4, "ate": 5})");
  CHECK(config.rank.of("layers.1.mlp.up") == 2);
  CHECK(config.rank.of("mlp.down") == 4);
  CHECK(config.rank.of("layers.1.mlp.down") == 1);
  CHECK(config.rank.of("layers.1.mlp.gate") == 1);
}

TEST_CASE("a layer's number is the first in a name") {
  const AdapterConfig config = config_with(R"("target_modules": ["up"], "layers_to_transform": [1])");
  CHECK(config.is_target("model.layers.1.mlp.up"));
  CHECK(!config.is_target("model.layers.11.mlp.up"));
  CHECK(!config.is_target("model.layers.0.experts.1.up"));
}
