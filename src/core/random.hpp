#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

namespace lockstep {

/// SplitMix64, whose nth output is a hash of a counter. The standard library's distributions and shuffle
/// differ between platforms, so every draw that reaches a report comes from here.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += kStep;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  /// As `count` calls of next().
  void skip(std::uint64_t count) { state_ += count * kStep; }

  /// Uniform in [0, bound). The 2^64 mod bound lowest draws are rejected, which removes the bias.
  std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t rejected = -bound % bound;
    std::uint64_t draw = next();
    while (draw < rejected) draw = next();
    return draw % bound;
  }

  /// Uniform in [0, 1).
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;

  std::uint64_t state_;
};

/// The first `count` of a Fisher-Yates shuffle of 0 to `pool` - 1. Only the items that move are stored.
inline std::vector<std::int64_t> draw(std::int64_t pool, std::int64_t count, std::uint64_t seed) {
  std::unordered_map<std::int64_t, std::int64_t> moved;
  const auto item = [&](std::int64_t i) -> std::int64_t& { return moved.try_emplace(i, i).first->second; };
  std::vector<std::int64_t> drawn(count);
  Random random(seed);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t first = item(i);
    drawn[i] = std::exchange(item(i + static_cast<std::int64_t>(random.below(pool - i))), first);
  }
  return drawn;
}

}  // namespace lockstep
