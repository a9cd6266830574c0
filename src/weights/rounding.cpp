#include "weights/rounding.hpp"

#include <cmath>
#include <mutex>

#include "core/digest.hpp"
#include "core/names.hpp"
#include "core/random.hpp"

namespace lockstep {
namespace {

/// The start of the SHA-256 of a weight's float32 values. Taking it reads the whole weight, so it waits until
/// the first rows are asked for.
class ValuesHash {
 public:
  std::uint64_t of(const Weight& weight) {
    std::call_once(once_, [&] {
      const std::int64_t step = std::max<std::int64_t>((1 << 18) / weight.width(), 1);
      Hasher hasher;
      std::vector<float> values;
      for (std::int64_t row = 0; row < weight.rows(); row += step) {
        values.resize(std::min(step, weight.rows() - row) * weight.width());
        weight.read(row, values);
        hasher.add(bytes_of(values));
      }
      word_ = leading_word(hasher.hex());
    });
    return word_;
  }

 private:
  std::once_flag once_;
  std::uint64_t word_ = 0;
};

}  // namespace

Weight rounded(const Weight& weight, Rounding rounding, std::uint64_t seed) {
  const auto decode = [=, hash = std::make_shared<ValuesHash>()](std::int64_t first_row,
                                                                 std::span<float> out) {
    const bool stochastic = rounding.mode == Rounding::Mode::stochastic;
    Random random(stochastic ? Random(seed).next() ^ hash->of(weight) : 0);
    random.skip(first_row * weight.width());
    const double scale = std::ldexp(1.0, rounding.bits);
    weight.read(first_row, out);
    for (float& value : out) {
      // In float64 all of this is exact, and so is the way back.
      const double steps = value * scale;
      const double below = std::floor(steps);
      const double rest = steps - below;
      const bool up =
          stochastic ? random.uniform() < rest : rest > 0.5 || (rest == 0.5 && std::fmod(below, 2) != 0);
      value = static_cast<float>((below + (up ? 1 : 0)) / scale);
    }
  };
  return {weight.shape(), fmt::format("{} {} {}", weight.encoding(), name_of(rounding), seed), weight.parts(),
          decode};
}

}  // namespace lockstep
