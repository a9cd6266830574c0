#include "drift/bits.hpp"

#include "core/text.hpp"
#include "statistics/spread.hpp"

namespace lockstep {
namespace {

const ModelRecord& model_of(const Reading& reading, const Role& role) {
  return reading.report.value().*role.record;
}

/// The tables score the same places, and their digests differ.
std::string first_token(const Reading& reference, const Reading& candidate, const Role& role) {
  const std::vector<float>& expected = reference.tokens[role.losses];
  const std::vector<float>& actual = candidate.tokens[role.losses];
  const Spread spread = spread_between(reference.tokens, expected, actual);
  const size_t first = spread.first_unequal_at;
  const size_t length = reference.tokens.seq_len;
  return fmt::format("the bits differ in {} of {}, first in {} at token {}: a loss of {} against {}",
                     with_commas(spread.unequal), counted(spread.tokens, "token"),
                     window_name(reference, first / length), first % length, expected[first], actual[first]);
}

std::string first_window(const Reading& reference, const Reading& candidate, const Role& role) {
  size_t window = 0;
  for (const auto set : {&ModelRecord::preview, &ModelRecord::final}) {
    const std::vector<double>& expected = (model_of(reference, role).*set).logloss;
    const std::vector<double>& actual = (model_of(candidate, role).*set).logloss;
    for (size_t w = 0; w < expected.size(); ++w, ++window) {
      if (expected[w] == actual[w]) continue;
      return fmt::format("the bits differ, and the first mean loss to differ is that of {}: {} against {}",
                         window_name(reference, window), expected[w], actual[w]);
    }
  }
  return "the loss digests differ, although every window's mean loss is equal";
}

std::string locate_difference(const Reading& reference, const Reading& candidate, const Role& role) {
  const auto fault = tokens_fault(reference, candidate);
  if (!fault) return first_token(reference, candidate, role);
  return fmt::format("{}. No token can be named, because {}", first_window(reference, candidate, role),
                     *fault);
}

}  // namespace

int arithmetic_of(const Reading& reading) { return reading.report ? reading.report->context.arithmetic : 0; }

bool promise_equal_bits(const Reading& reference, const Reading& candidate) {
  return arithmetic_of(reference) != 0 && arithmetic_of(reference) == arithmetic_of(candidate);
}

std::vector<DriftCheck> check_bits(const Reading& reference, const Reading& candidate) {
  std::vector<DriftCheck> checks;
  for (const Role& role : kRoles) {
    const std::string& digest = model_of(reference, role).losses_digest;
    const bool equal = digest == model_of(candidate, role).losses_digest;
    checks.push_back({.name = fmt::format("{}_bits", role.name),
                      .passed = equal,
                      .detail = equal ? fmt::format("the bits are equal (digest {:.16})", digest)
                                      : locate_difference(reference, candidate, role)});
  }
  return checks;
}

}  // namespace lockstep
