// The reference back end against float64, with the bounds of docs/arithmetic.md. kernels/ holds the other
// back ends to the reference's bits.

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "exact/backend.hpp"
#include "kernels/draws.hpp"
#include "measures.hpp"
#include "support/catch.hpp"

using namespace lockstep::exact;
using namespace lockstep::test;
using std::int64_t;

namespace {

Rows rows_of(const Floats& values, int64_t width) {
  return {values.data(), std::ssize(values) / width, width, width};
}

Floats scaled(Floats values, float factor) {
  for (float& value : values) value *= factor;
  return values;
}

Floats linear(const Floats& inputs, const Floats& weights, int64_t width, const float* bias = nullptr) {
  const auto backend = reference_backend();
  struct alignas(64) Line {
    char bytes[64];
  };
  std::vector<Line> memory[2];
  const auto pack = [&](Operand operand, const Rows& rows) {
    std::vector<Line>& lines = memory[static_cast<int>(operand)];
    lines.resize(backend->packed_bytes(operand, rows.count, width) / sizeof(Line) + 1);
    backend->pack(operand, rows, {}, lines.data());
    return Packed{lines.data(), rows.count, width};
  };
  const Product product = {pack(Operand::inputs, rows_of(inputs, width)),
                           pack(Operand::weights, rows_of(weights, width)), bias};
  Floats out(product.inputs.count * product.weights.count);
  backend->linear(product, nullptr, out.data());
  return out;
}

Divergence divergence(const Floats& baseline, const Floats& subject) {
  Divergence found;
  reference_backend()->compare(rows_of(baseline, std::ssize(baseline)), rows_of(subject, std::ssize(subject)),
                               &found);
  return found;
}

float loss(const Floats& logits, int64_t target) {
  float out = 0;
  reference_backend()->loss(rows_of(logits, std::ssize(logits)), &target, &out);
  return out;
}

double log_sum_exp(Span logits) {
  const double peak = *std::ranges::max_element(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  return peak + std::log(total);
}

}  // namespace

TEST_CASE("a linear layer keeps its bound") {
  const int64_t width = GENERATE(48, 200, 768, 3072);
  const bool outlier = GENERATE(false, true);
  constexpr int64_t kRows = 32;
  Draws draws(1);
  Floats inputs = draws.normals(kRows * width);
  const Floats weights = draws.normals(kRows * width);
  for (int64_t i = 0; outlier && i < kRows; ++i) inputs[i * width + 5] = 1000;
  const Floats out = linear(inputs, weights, width);
  double squares = 0;
  for (int64_t i = 0; i < kRows * kRows; ++i) {
    const Span x = row(inputs, i / kRows, width);
    const Span w = row(weights, i % kRows, width);
    squares += std::pow(out[i] - dot(x, w), 2) / (dot(x, x) * dot(w, w) / width);
  }
  CAPTURE(width, outlier);
  CHECK(std::sqrt(squares / (kRows * kRows)) <= (outlier ? 2.5e-6 : 1.5e-6));
}

TEST_CASE("the digit sums of the widest row do not overflow") {
  // One value in each block rotates to a row that is at full range throughout.
  const int64_t width = GENERATE(kMaxNarrowWidth, kMaxWidth);
  Floats x(width);
  for (int64_t k = 0; k < width; k += kRotation) x[k] = 3;
  CHECK(linear(x, x, width)[0] == Approx(dot(x, x)).epsilon(1e-6));
  // Nor could they if every lower digit were -128 as well.
  const double leading = (range_of(Operand::inputs, width) + kWeightRange) / 65536;
  CHECK((leading + 128) * 128 * width < 0x1p31);
}

TEST_CASE("a row of zeros gives the bias, and one that is not finite gives NaN") {
  const Floats bias = {0.1F, 0.2F};
  const Floats out = linear({0, 0, 1, NAN, HUGE_VALF, 1, 1, 2}, {3, 4, -HUGE_VALF, 0}, 2, bias.data());
  CHECK(out[0] == bias[0]);
  for (const int i : {1, 2, 3, 4, 5, 7}) CHECK(std::isnan(out[i]));
  CHECK(out[6] == Approx(11.1).epsilon(1e-6));
}

TEST_CASE("the caller's rounding mode changes nothing, and is kept") {
  Draws draws(2);
  const Floats x = draws.normals(8 * 100);
  const Floats expected = linear(x, x, 100);
  std::fesetround(FE_UPWARD);
  const Floats out = linear(x, x, 100);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(out == expected);
  CHECK(mode == FE_UPWARD);
}

TEST_CASE("a row sum follows the written order") {
  // 2^24 + 1 rounds back to 2^24, so the two ones count only if they meet each other first.
  const auto sum_with_ones_at = [](int first, int second) {
    Floats values(300);
    values[0] = 0x1p24F;
    values[first] = values[second] = 1;
    float sum = 0;
    reference_backend()->sum(rows_of(values, 300), 1, &sum);
    return sum - 0x1p24F;
  };
  CHECK(sum_with_ones_at(64, 192) == 2);
  CHECK(sum_with_ones_at(1, 3) == 2);
  CHECK(sum_with_ones_at(128, 256) == 0);
  CHECK(sum_with_ones_at(1, 2) == 0);
}

TEST_CASE("the norms keep their bound") {
  const int64_t width = GENERATE(48, 200, 768, 3072);
  const Norm::Kind kind = GENERATE(Norm::Kind::layer, Norm::Kind::rms);
  Draws draws(4);
  const Floats weight = draws.normals(width);
  const Floats bias = draws.normals(width);
  Worst worst;
  for (int i = 0; i < 16; ++i) {
    Floats x = draws.normals(width);
    if (i % 2 == 0) x[5] = 1000;
    Floats out(width);
    reference_backend()->normalise(rows_of(x, width), {kind, weight.data(), bias.data(), 1e-5F}, out.data());
    const double mean = kind == Norm::Kind::layer ? std::accumulate(x.begin(), x.end(), 0.0) / width : 0;
    const double deviation = std::sqrt(dot(x, x) / width - mean * mean + 1e-5);
    for (int64_t k = 0; k < width; ++k) {
      const double term = (x[k] - mean) / deviation * weight[k];
      worst.add((out[k] - (term + bias[k])) / (1 + std::fabs(term) + std::fabs(bias[k])));
    }
  }
  CAPTURE(width, kind);
  CHECK(worst.value <= 4e-7);
}

TEST_CASE("a product of activations passes over the zeros on its left") {
  const Floats a = {2, 0, 2, 1};
  const Floats b = {3, NAN};
  Floats out(2);
  reference_backend()->matmul({a.data(), b.data(), 1, 2, 2, 1}, out.data());
  CHECK(out[0] == 6);
  CHECK(std::isnan(out[1]));
}

TEST_CASE("softmax keeps its bound, and masked entries change no bit") {
  Floats x = scaled(Draws(5).normals(1000), 4);
  Floats out(x.size());
  reference_backend()->softmax(rows_of(x, 1000), out.data());
  const double log_total = log_sum_exp(x);
  Worst worst;
  for (size_t k = 0; k < x.size(); ++k) worst.add(out[k] / std::exp(x[k] - log_total) - 1);
  CHECK(worst.value <= 2e-6);

  x.resize(1300, -HUGE_VALF);
  Floats masked(x.size());
  reference_backend()->softmax(rows_of(x, 1300), masked.data());
  out.resize(1300, 0);
  CHECK(masked == out);
}

TEST_CASE("the loss keeps its bound") {
  const int64_t vocabulary = GENERATE(1, 300, 50257);
  const float spread = GENERATE(1.0F, 4.0F, 30.0F);
  Draws draws(6);
  Worst worst;
  for (int i = 0; i < 8; ++i) {
    const Floats logits = scaled(draws.normals(vocabulary), spread);
    const int64_t target =
        i % 2 == 0 ? draws.between(0, vocabulary - 1) : std::ranges::max_element(logits) - logits.begin();
    const double truth = log_sum_exp(logits) - logits[target];
    worst.add((loss(logits, target) - truth) / (1 + truth));
  }
  CAPTURE(vocabulary, spread);
  CHECK(worst.value <= 2e-7);
}

TEST_CASE("the loss drops terms below 2^-25 of their group's largest") {
  Floats logits(kLogitGroup, -17.33F);
  logits[0] = 0;
  CHECK(loss(logits, 0) == 0);
  CHECK(log_sum_exp(logits) == Approx(3.8e-6).epsilon(0.01));
}

TEST_CASE("the loss passes on what is not finite, except a masked logit") {
  Floats logits(300, -HUGE_VALF);
  CHECK(std::isnan(loss(logits, 0)));
  logits[0] = logits[1] = 5;
  CHECK(loss(logits, 0) == static_cast<float>(std::log(2.0)));
  CHECK(loss(logits, 2) == HUGE_VALF);
  for (const float bad : {NAN, HUGE_VALF}) {
    logits[200] = bad;
    CHECK(std::isnan(loss(logits, 0)));
  }
}

TEST_CASE("the KL keeps its bound, however small it is") {
  const int64_t vocabulary = GENERATE(300, 50257);
  const float spread = GENERATE(1.0F, 4.0F);
  const float noise = GENERATE(4e-4F, 0.3F, 8.0F);
  Draws draws(7);
  Worst worst;
  for (int i = 0; i < 8; ++i) {
    const Floats a = scaled(draws.normals(vocabulary), spread);
    Floats b = a;
    for (float& logit : b) logit += noise * draws.normal() - 3;
    const double shift = log_sum_exp(b) - log_sum_exp(a);
    const double log_total = log_sum_exp(a);
    double truth = 0;
    for (int64_t k = 0; k < vocabulary; ++k)
      truth += std::exp(a[k] - log_total) * (shift - (double{b[k]} - a[k]));
    worst.add(divergence(a, b).kl / truth - 1);
    CHECK(divergence(a, a).kl == 0);
  }
  CAPTURE(vocabulary, spread, noise);
  CHECK(worst.value <= (noise < 0.1F ? 5e-5 : 2e-6));
}

TEST_CASE("a comparison takes the first of equal logits, and passes on what is not finite") {
  Floats a(300, 0);
  Floats b(400, 0);
  a[130] = a[299] = b[130] = b[350] = 1;
  CHECK(divergence(a, b).same_top == 1);
  CHECK(divergence(a, b).left_out == Approx((99 + std::exp(1)) / (398 + 2 * std::exp(1))).epsilon(1e-6));
  b[5] = 1;
  CHECK(divergence(a, b).same_top == 0);
  b[7] = -HUGE_VALF;
  CHECK(divergence(a, b).kl == HUGE_VALF);
  CHECK(std::isfinite(divergence(b, a).kl));
  for (const float bad : {NAN, HUGE_VALF}) {
    b[200] = bad;
    CHECK((std::isnan(divergence(a, b).kl) && std::isnan(divergence(b, a).same_top)));
  }
}
