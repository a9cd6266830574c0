// The reference's attention in each version against float64, with the bounds of docs/arithmetic.md.

#include <algorithm>

#include "core/digest.hpp"
#include "exact/backend.hpp"
#include "kernels/draws.hpp"
#include "measures.hpp"
#include "support/catch.hpp"

using namespace lockstep::exact;
using namespace lockstep::test;
using std::int64_t;

namespace {

/// One window of two query heads on one key head, each tensor [tokens, heads, width].
struct Sequence {
  static constexpr int64_t kTokens = 300;

  Sequence(int64_t width, int64_t value_width) {
    Draws draws(3);
    queries = draws.normals(kTokens * 2 * width);
    keys = draws.normals(kTokens * width);
    values = draws.normals(kTokens * value_width);
    const auto heads = [](const Floats& x, int64_t size) {
      return Heads{x.data(), 0, size, std::ssize(x) / kTokens};
    };
    call = {{heads(queries, width), heads(keys, width), heads(values, value_width), 1, 2, 1, kTokens, width,
             1 / std::sqrt(static_cast<float>(width))},
            value_width};
  }

  Floats attend(int version) const {
    Floats out(call.tokens * 2 * call.value_width);
    version == 1 ? reference_backend()->attention(call, out.data())
                 : reference_backend()->digit_attention(call, nullptr, out.data());
    return out;
  }

  double worst_error(int version) const {
    const Floats out = attend(version);
    Worst worst;
    for (int64_t i = 0; i < call.tokens * 2; ++i) {
      std::vector<double> mixed(call.value_width);
      double total = call.sinks != nullptr ? std::exp(double{call.sinks[i % 2]}) : 0;
      for (int64_t key = std::max<int64_t>(i / 2 + 1 - call.window, 0); key <= i / 2; ++key) {
        const double score = dot(row(queries, i, call.width), row(keys, key, call.width)) * call.scale;
        const double weight = std::exp(call.cap > 0 ? call.cap * std::tanh(score / call.cap) : score);
        total += weight;
        for (int64_t d = 0; d < call.value_width; ++d)
          mixed[d] += weight * values[key * call.value_width + d];
      }
      for (int64_t d = 0; d < call.value_width; ++d)
        worst.add(out[i * call.value_width + d] - mixed[d] / total);
    }
    return worst.value;
  }

  Floats queries;
  Floats keys;
  Floats values;
  DigitAttention call;
};

constexpr float kSinks[] = {-1, 3};

/// Gives a call none of version 2's options, or the first, the second or the third.
void set_option(DigitAttention& call, int option) {
  if (option == 1) call.window = 70;
  if (option == 2) call.cap = 1.5F;
  if (option == 3) call.sinks = kSinks;
}

}  // namespace

TEST_CASE("attention in version 1 keeps its bound") { CHECK(Sequence(16, 16).worst_error(1) <= 2e-6); }

TEST_CASE("attention in version 2 keeps its bound, with each option") {
  const int option = GENERATE(0, 1, 2, 3);
  Sequence sequence(16, 24);
  set_option(sequence.call, option);
  CAPTURE(option);
  CHECK(sequence.worst_error(2) <= 8e-6);
}

TEST_CASE("the widest heads keep their bound") {
  Sequence sequence(kMaxDigitHeadWidth, kMaxDigitHeadWidth);
  sequence.call.tokens = 40;
  CHECK(sequence.worst_error(2) <= 1e-4);
}

TEST_CASE("the digit sums of attention do not overflow") {
  // Equal channels give a head the most length for its largest value, and equal keys the fullest block.
  const int64_t width = GENERATE(1, 2, 3, 64, 511, 512);
  Sequence sequence(width, 4);
  sequence.call.tokens = width > 64 ? 4 : kDigitBlock;
  for (Floats* operand : {&sequence.queries, &sequence.keys, &sequence.values})
    std::ranges::fill(*operand, 0.3F);
  // A first key that is less alike shows whether the others' scores are right.
  sequence.keys[0] = sequence.values[0] = 0;
  CAPTURE(width);
  CHECK(sequence.worst_error(2) <= 8e-6);
}

TEST_CASE("attention does not see later tokens, even ones that are not finite") {
  const int version = GENERATE(1, 2);
  Sequence sequence(16, 16);
  const Floats clean = sequence.attend(version);
  const bool in_key = GENERATE(false, true);
  (in_key ? sequence.keys : sequence.values)[70 * 16] = NAN;
  const Floats out = sequence.attend(version);
  CHECK(std::equal(out.begin(), out.begin() + 70 * 32, clean.begin()));
  CHECK(std::isnan(out[70 * 32]));
  CHECK(std::isnan(out[299 * 32]));
}

TEST_CASE("nor does it see what has left its window") {
  Sequence sequence(16, 16);
  sequence.call.window = 100;
  const Floats clean = sequence.attend(2);
  sequence.keys[70 * 16] = sequence.values[70 * 16] = HUGE_VALF;
  const Floats out = sequence.attend(2);
  CHECK(std::isnan(out[169 * 32]));
  CHECK(std::equal(out.begin() + 170 * 32, out.end(), clean.begin() + 170 * 32));
}

TEST_CASE("the reference gives the test vectors of attention") {
  constexpr const char* kDigests[] = {"f94badb1946c32af", "075a1e6c827a439c", "3740ad3cbc263a87",
                                      "8404597155f7a33c"};
  const int option = GENERATE(0, 1, 2, 3);
  Sequence sequence(24, 10);
  int64_t factor = 1;
  for (Floats* operand : {&sequence.queries, &sequence.keys, &sequence.values}) {
    for (int64_t i = 0; i < std::ssize(*operand); ++i)
      (*operand)[i] = static_cast<float>(factor * i * i % 1009 - 504) / 256;
    ++factor;
  }
  sequence.call.scale = 0.25F;
  set_option(sequence.call, option);
  CHECK(lockstep::sha256(lockstep::bytes_of(sequence.attend(2))).substr(0, 16) == kDigests[option]);
}

TEST_CASE("a softmax weight keeps its bound") {
  Worst worst;
  for (std::uint32_t bits = to_bits(-0x1p-30F); bits <= to_bits(-64.0F); bits += 257)
    worst.add(softmax_weight(from_bits(bits)) / std::exp2(double{from_bits(bits)}) - 1);
  CHECK(worst.value <= 2.2e-7);
  CHECK(softmax_weight(0) == 1);
  CHECK(softmax_weight(-HUGE_VALF) == 0x1p-64F);
  CHECK(std::isnan(softmax_weight(NAN)));
}
