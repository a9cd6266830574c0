// Attention in each version of docs/arithmetic.md, one query at a time.

#include "exact/reference/attention.hpp"

#include "exact/reference/rows.hpp"

namespace lockstep::exact::reference {
namespace {

using std::int64_t;

void attend(const Attention& attention, int64_t batch, int64_t head, int64_t token, float* out) {
  const int64_t key_head = head / (attention.heads / attention.key_heads);
  const float* query = attention.queries.at(batch, head, token);
  float peak = -FLT_MAX;
  std::array<float, kKeyLanes> weights{};
  Row mixed(attention.width);
  for (int64_t first = 0; first <= token; first += kKeyBlock) {
    Row scores(std::min<int64_t>(kKeyBlock, token + 1 - first));
    const float earlier_peak = peak;
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      const float* key = attention.keys.at(batch, key_head, first + j);
      for (int64_t d = 0; d < attention.width; ++d) scores[j] = fmaf(query[d], key[d], scores[j]);
      scores[j] *= attention.scale;
      peak = fmaxf(peak, scores[j]);
    }
    const float decay = bounded_exp(earlier_peak - peak);
    for (float& weight : weights) weight *= decay;
    for (float& value : mixed) value *= decay;
    for (int64_t j = 0; j < std::ssize(scores); ++j) {
      const float weight = bounded_exp(scores[j] - peak);
      const float* value = attention.values.at(batch, key_head, first + j);
      weights[j % kKeyLanes] += weight;
      for (int64_t d = 0; d < attention.width; ++d) mixed[d] = fmaf(weight, value[d], mixed[d]);
    }
  }
  const float reciprocal = 1.0F / fold<kKeyLanes>(weights.data());
  for (int64_t d = 0; d < attention.width; ++d) out[d] = mixed[d] * reciprocal;
}

Row head_row(const float* head, int64_t width, const HeadSteps& steps, int64_t token) {
  Row row(head, head + width);
  if (steps.norm_weight != nullptr)
    normalise_row(row, {Norm::Kind::rms, steps.norm_weight, nullptr, steps.epsilon});
  const Row unturned = row;
  for (int64_t d = 0, at = token * steps.turning; d < steps.turning; ++d, ++at)
    row[d] =
        unturned[d] * steps.cosines[at] + unturned[(d + steps.turning / 2) % steps.turning] * steps.sines[at];
  return row;
}

/// A list of integers, as all their digits in each place.
struct Digits {
  void add(std::uint32_t bytes) {
    for (int place = 0; place < 3; ++place) places[place].push_back(digit(bytes, place));
  }

  /// The digit sum with as many of `other`'s, from `first` on.
  std::int32_t times(const Digits& other, int64_t first = 0) const {
    const auto dot = [&](int a, int b) {
      std::int32_t sum = 0;
      for (size_t k = 0; k < places[a].size(); ++k) sum += places[a][k] * other.places[b][first + k];
      return int64_t{sum};
    };
    return static_cast<std::int32_t>(65536 * dot(0, 0) + 256 * (dot(0, 1) + dot(1, 0)) +
                                     (dot(0, 2) + dot(1, 1) + dot(2, 0)));
  }

  std::array<std::vector<std::int16_t>, 3> places;
};

/// A query or a key.
struct PackedHead {
  explicit PackedHead(const Row& row) {
    const std::uint32_t largest = largest_of(row);
    std::int32_t squares = 0;
    for (const float value : row) squares += coarse_square(value, row_scale(largest, kCoarseRange).factor);
    const RowScale scale = length_scale(largest, squares);
    for (const float value : row) digits.add(digit_bytes(value, scale.factor));
    step = scale.step;
  }

  Digits digits;
  float step;
};

/// All the keys and values of one head of one window.
struct Context {
  Context(const DigitAttention& a, int64_t batch, int64_t head) : channels(a.value_width) {
    for (int64_t token = 0; token < a.tokens; ++token) {
      keys.emplace_back(head_row(a.keys.at(batch, head, token), a.width, a.key_steps, token));
      const Row value = head_row(a.values.at(batch, head, token), a.value_width, {}, token);
      const RowScale scale = row_scale(largest_of(value), kInputRange);
      for (int64_t d = 0; d < a.value_width; ++d) channels[d].add(digit_bytes(value[d], scale.factor));
      value_steps.push_back(scale.step);
    }
  }

  std::vector<PackedHead> keys;
  std::vector<Digits> channels;  ///< Each has one channel of every value.
  Row value_steps;
};

void attend(const DigitAttention& a, const Context& context, int64_t batch, int64_t head, int64_t token,
            float* out) {
  const PackedHead query(head_row(a.queries.at(batch, head, token), a.width, a.query_steps, token));
  const float query_step = query.step * score_unit(a.scale, a.cap);
  const SoftmaxStart start = softmax_start(a.sinks, head);
  float peak = start.peak;
  std::array<float, kKeyLanes> totals = {start.total};
  Row mixed(a.value_width);
  for (int64_t block = a.first_block(token); block <= token / kDigitBlock; ++block) {
    const int64_t first = std::max(block * kDigitBlock, token + 1 - a.window);
    const int64_t last = std::min((block + 1) * kDigitBlock, token + 1);
    const float earlier_peak = peak;
    Row scores;
    for (int64_t j = first; j < last; ++j) {
      const PackedHead& key = context.keys[j];
      const float score = score_value(query.digits.times(key.digits), key.step, query_step);
      peak = fmaxf(peak, scores.emplace_back(a.cap > 0 ? capped_score(score, a.cap) : score));
    }
    const float decay = softmax_weight(earlier_peak - peak);
    for (float& total : totals) total *= decay;
    std::array<float, kKeyLanes> masses{};
    Row shares;
    for (int64_t j = first; j < last; ++j) {
      const float weight = softmax_weight(scores[j - first] - peak);
      totals[j % kKeyLanes] += weight;
      masses[j % kKeyLanes] += shares.emplace_back(weight * context.value_steps[j]);
    }
    const RowScale scale = share_scale(fold<kKeyLanes>(masses.data()));
    Digits digits;
    for (const float share : shares) digits.add(raised_share(share, scale.factor) ^ kRaise);
    for (int64_t d = 0; d < a.value_width; ++d)
      mixed[d] = mixed_value(mixed[d], decay, digits.times(context.channels[d], first), scale.step);
  }
  const float factor = kUnrotated / fold<kKeyLanes>(totals.data());
  for (int64_t d = 0; d < a.value_width; ++d) out[d] = mixed[d] * factor;
}

}  // namespace

void attention(const Attention& a, float* out) {
  for (int64_t i = 0; i < a.batch * a.tokens * a.heads; ++i)
    attend(a, i / a.heads / a.tokens, i % a.heads, i / a.heads % a.tokens, out + i * a.width);
}

void digit_attention(const DigitAttention& a, float* out) {
  for (int64_t batch = 0; batch < a.batch; ++batch) {
    for (int64_t head = 0; head < a.heads; ++head) {
      const Context context(a, batch, head / (a.heads / a.key_heads));
      for (int64_t token = 0; token < a.tokens; ++token)
        attend(a, context, batch, head, token,
               out + ((batch * a.tokens + token) * a.heads + head) * a.value_width);
    }
  }
}

}  // namespace lockstep::exact::reference
