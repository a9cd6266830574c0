#pragma once

#include "exact/arithmetic/rules.hpp"

/// The scalar steps of "The divergence" in docs/arithmetic.md.
///
/// With p and q the two models' probabilities and d = log q - log p, the KL is the sum of p (exp(d) - 1 - d).
/// No term is negative, so nothing cancels, and an error in the two normalisers enters only as its square.
/// That is what keeps a KL of 1e-7 right in float32.
namespace lockstep::exact {

/// What a comparison needs of a row of logits.
struct Survey {
  LogitTotal sum;
  std::int64_t top;  ///< The first of the largest logits.

  /// The row has a softmax: no NaN, no +inf, and not only -inf.
  LOCKSTEP_INLINE bool is_sound() const { return sum.total > 0; }
};

LOCKSTEP_INLINE Survey survey_row(const float* logits, std::int64_t width, const LogitGroup* groups) {
  Survey survey = {row_total(groups, divide_up(width, kLogitGroup)), 0};
  if (!survey.is_sound()) return survey;
  while (groups[survey.top / kLogitGroup].peak != survey.sum.peak) survey.top += kLogitGroup;
  while (logits[survey.top] != survey.sum.peak) ++survey.top;
  return survey;
}

LOCKSTEP_INLINE double log_ratio(const LogitTotal& a, const LogitTotal& b) {
  return portable::log(static_cast<double>(a.total) / static_cast<double>(b.total));
}

/// Takes a pair of logits to its term of the KL.
struct KlTerms {
  LOCKSTEP_INLINE KlTerms(const LogitTotal& baseline, const LogitTotal& subject)
      : p_peak(baseline.peak),
        q_peak(subject.peak),
        p_factor(static_cast<float>(0x1p40 / static_cast<double>(baseline.total))),
        q_factor(static_cast<float>(0x1p40 / static_cast<double>(subject.total))),
        shift(static_cast<float>(log_ratio(subject, baseline))) {}

  LOCKSTEP_INLINE float operator()(float baseline, float subject) const {
    const float x = baseline - p_peak;
    const float y = subject - q_peak;
    const float p = bounded_exp(x) * p_factor;
    const float q = bounded_exp(y) * q_factor;
    const float d = (y - x) - shift;
    // Taylor's series of (exp(d) - 1 - d) / d^2. For |d| < 0.5 the rest is below 6e-8 of it.
    const float near =
        p * (d * d) *
        polynomial(d, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
    const float whole = fmaf(-p, d, q - p);
    const float far = p == 0 ? q : whole > 0 ? whole : 0.0F;
    return fabsf(d) < 0.5F ? near : far;
  }

  float p_peak;
  float q_peak;
  float p_factor;
  float q_factor;
  float shift;
};

/// Adds up the groups' sums of terms as integers, in units of 2^-40 of the largest.
struct KlUnits {
  LOCKSTEP_INLINE explicit KlUnits(float largest_sum)
      : largest(largest_sum), scale(0x1p40 / static_cast<double>(largest_sum)) {}

  LOCKSTEP_INLINE bool are_needed() const { return largest > 0 && largest <= FLT_MAX; }
  LOCKSTEP_INLINE std::int64_t of(float sum) const {
    return are_needed() ? static_cast<std::int64_t>(sum * scale) : 0;
  }
  LOCKSTEP_INLINE float value(std::int64_t units) const {
    return are_needed() ? static_cast<float>(static_cast<double>(units) / scale) : largest;
  }

  float largest;
  double scale;
};

LOCKSTEP_INLINE float row_kl(const float* sums, std::int64_t groups) {
  float largest = 0;
  for (std::int64_t g = 0; g < groups; ++g) largest = sums[g] > largest ? sums[g] : largest;
  const KlUnits units(largest);
  std::int64_t total = 0;
  for (std::int64_t g = 0; g < groups; ++g) total += units.of(sums[g]);
  return units.value(total);
}

/// The probability of the ids that only the wider of two rows has, from its two parts.
LOCKSTEP_INLINE float share_beyond(const LogitTotal& shared, const LogitTotal& beyond) {
  const double odds = (static_cast<double>(shared.peak) - beyond.peak) + log_ratio(shared, beyond);
  return static_cast<float>(1 / (1 + portable::exp(odds)));
}

/// The results for one pair of rows. They are all NaN unless both rows are sound.
struct Divergence {
  float kl = NAN;
  float same_top = NAN;  ///< 1 or 0.
  float left_out = NAN;
};

/// Puts the steps together. A back end brings the two that go over a row: `survey(logits, width)` gives a
/// Survey, and `kl(terms, width)` the KL of the two rows' first `width` logits.
template <typename Surveyor, typename Kl>
LOCKSTEP_INLINE Divergence compare_rows(const float* baseline, std::int64_t baseline_width,
                                        const float* subject, std::int64_t subject_width, Surveyor survey,
                                        Kl kl) {
  const bool first_is_wider = baseline_width > subject_width;
  const std::int64_t shared = first_is_wider ? subject_width : baseline_width;
  const std::int64_t beyond = baseline_width + subject_width - 2 * shared;
  const Survey p = survey(baseline, shared);
  const Survey q = survey(subject, shared);
  if (!p.is_sound() || !q.is_sound()) return {};
  Divergence result = {kl(KlTerms(p.sum, q.sum), shared), p.top == q.top ? 1.0F : 0.0F, 0};
  if (beyond > 0) {
    result.left_out = share_beyond((first_is_wider ? p : q).sum,
                                   survey((first_is_wider ? baseline : subject) + shared, beyond).sum);
  }
  return result;
}

}  // namespace lockstep::exact
