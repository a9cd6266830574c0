#pragma once

#include "exact/arithmetic/rules.hpp"

/// The scalar steps of "Attention in version 2" in docs/arithmetic.md.
///
/// Both of its products are digit sums, as a linear layer's are. Their operands are scaled so that a whole
/// sum fits 32 bits: queries and keys by their length, and a block's weights by their total. A back end may
/// therefore add the parts up in one accumulator, in any order, and let it wrap on the way.
namespace lockstep::exact {

/// Keys are taken in blocks of this many. A query's weights within one share a scale.
inline constexpr int kDigitBlock = 128;
inline constexpr std::int64_t kMaxDigitHeadWidth = 512;

/// A row's length is measured on integers up to this, whose squares can be added in any order.
inline constexpr float kCoarseRange = 1024;
/// A row that is longer than this in those integers gets less than the whole range. With their rounding, its
/// own then have a length of at most 180 * 2^16, and 180^2 * 2^16 is 1% below 2^31.
inline constexpr float kCoarseLength = 1440;

/// `factor` is that of the row's scale for kCoarseRange.
LOCKSTEP_INLINE std::int32_t coarse_square(float x, float factor) {
  const float scaled = x * factor;
  const std::int32_t whole = round_to_int(factor == 0 ? 0.0F : scaled);
  return whole * whole;
}

/// Of a query or a key. `largest` is as for row_scale(), and `squares` is the sum of coarse_square().
LOCKSTEP_INLINE RowScale length_scale(std::uint32_t largest, std::int32_t squares) {
  const float stretch = at_least(sqrtf(static_cast<float>(squares)) / kCoarseLength, 1.0F);
  return row_scale(magnitude_bits(at_least(from_bits(largest), kSmallestRow) * stretch), kInputRange);
}

/// Steps allow for two rotations, which multiply a sum by this. Attention has none.
inline constexpr float kUnrotated = kRotation;
inline constexpr float kLog2E = 0x1.715476p+0F;

/// What a query's step is multiplied by, once. Scores then count in powers of two, or else in caps.
LOCKSTEP_INLINE float score_unit(float scale, float cap) {
  return (cap > 0 ? scale / cap : scale * kLog2E) * kUnrotated;
}

LOCKSTEP_INLINE float score_value(std::int32_t sum, float key_step, float query_step) {
  return static_cast<float>(sum) * key_step * query_step;
}

LOCKSTEP_INLINE float capped_score(float score, float cap) { return tanh(score) * (cap * kLog2E); }

/// 2^x for x up to 0, and for NaN. It stops at 2^-64, so that a weight times a value's step is not subnormal,
/// which would cost an Intel processor a hundred cycles.
LOCKSTEP_INLINE float softmax_weight(float x) {
  x = at_least(x, -64.0F);
  const float shifted = x + 0x1.8p23F;
  const float p = polynomial(x - (shifted - 0x1.8p23F), 0x1.5bba14p-10F, 0x1.3cea88p-7F, 0x1.c6b752p-5F,
                             0x1.ebf9bcp-3F, 0x1.62e42ap-1F, 1.0F);
  return p * from_bits((to_bits(shifted) << 23) + 0x3f800000U);
}

/// A query's peak and the first of its partial totals, before any key.
struct SoftmaxStart {
  float peak = -FLT_MAX;
  float total = 0;
};

/// `sinks` has a score for each head, or is null.
LOCKSTEP_INLINE SoftmaxStart softmax_start(const float* sinks, std::int64_t head) {
  if (sinks == nullptr) return {};
  const float score = sinks[head] * kLog2E;
  const float peak = fmaxf(score, -FLT_MAX);
  return {peak, softmax_weight(score - peak)};
}

/// An integer plus this has its leading digit in byte 2, and each of the others plus 128 in bytes 1 and 0. An
/// exclusive or with it goes from there to digit_bytes(), and back.
inline constexpr std::uint32_t kRaise = 0x8080;

/// Of a block's shares, which are its weights times their values' steps. `mass` is their sum.
LOCKSTEP_INLINE RowScale share_scale(float mass) { return row_scale(magnitude_bits(mass), kInputRange); }

/// The integer of a share plus kRaise, in the lower three bytes. Adding 2^23 rounds it, and leaves it there.
LOCKSTEP_INLINE std::uint32_t raised_share(float share, float factor) {
  return to_bits(fmaf(share, factor, 0x1p23F + kRaise));
}

/// One channel of the running result, after a block.
LOCKSTEP_INLINE float mixed_value(float earlier, float decay, std::int32_t sum, float share_step) {
  return fmaf(static_cast<float>(sum), share_step, earlier * decay);
}

}  // namespace lockstep::exact
