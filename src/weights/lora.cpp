// In the stored layout the change is left · right: B · A, or Aᵀ · Bᵀ where the inputs come first. Each
// value's sum runs over the rank in order, and vectors run along a row, so their width changes no bit.

#include "weights/lora.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <mutex>

namespace lockstep {
namespace {

/// The columns whose sums stay in registers.
constexpr std::int64_t kStrip = 32;
/// Rows are often a power of two apart, so more of them would push each other out of the cache.
constexpr std::int64_t kRowsAtOnce = 8;
/// A squared length is this many partial sums, which take the inputs in turn. It is part of the arithmetic.
constexpr std::int64_t kPartialSums = 8;
using PartialSums = std::array<double, kPartialSums>;

std::vector<float> floats_of(const Weight& weight) {
  std::vector<float> values(weight.rows() * weight.width());
  weight.read(0, values);
  return values;
}

/// The adapter's tensors as floats, laid out for add_product().
struct Factors {
  std::int64_t rank = 0;
  std::int64_t width = 0;
  float scale = 0;
  std::vector<float> left;   ///< [row][rank]
  std::vector<float> right;  ///< [strip][rank][kStrip], with zeros past the last column.
  std::vector<float> magnitude;
  std::vector<float> column_gains;  ///< DoRA's, where an output is a column.
};

#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__)
[[gnu::target_clones("avx2", "default")]]
#endif
void add_product(const Factors& factors, std::int64_t first_row, std::span<float> out) {
  const auto [rank, width, scale] = std::tuple(factors.rank, factors.width, factors.scale);
  const std::int64_t rows = std::ssize(out) / width;
  // A strip of `right` stays in the first cache while the rows go by.
  for (std::int64_t column = 0; column < width; column += kStrip) {
    const float* right = &factors.right[column * rank];
    for (std::int64_t row = 0; row < rows; ++row) {
      const float* left = &factors.left[(first_row + row) * rank];
      std::array<float, kStrip> sums;  // Clearing it first would take as long as a small rank's sums.
#pragma GCC unroll 8
      for (std::int64_t j = 0; j < kStrip; ++j) sums[j] = 0.0F + left[0] * right[j];
      for (std::int64_t k = 1; k < rank; ++k) {
#pragma GCC unroll 8
        for (std::int64_t j = 0; j < kStrip; ++j) sums[j] += left[k] * right[k * kStrip + j];
      }
      float* values = &out[row * width + column];
      if (column + kStrip <= width) {  // A fixed count is what lets the compiler use vectors.
#pragma GCC unroll 8
        for (std::int64_t j = 0; j < kStrip; ++j) values[j] += scale * sums[j];
      } else {
        for (std::int64_t j = 0; j < width - column; ++j) values[j] += scale * sums[j];
      }
    }
  }
}

double squared(double value) { return value * value; }

float dora_gain(float magnitude, const PartialSums& sums) {
  double total = 0;
  for (const double sum : sums) total += sum;
  return static_cast<float>(magnitude / std::sqrt(total));
}

void rescale_row(std::span<float> row, float magnitude) {
  PartialSums sums{};
  const std::int64_t whole = std::ssize(row) / kPartialSums * kPartialSums;
  for (std::int64_t i = 0; i < whole; i += kPartialSums) {
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < kPartialSums; ++j) sums[j] += squared(row[i + j]);
  }
  for (std::int64_t i = whole; i < std::ssize(row); ++i) sums[i - whole] += squared(row[i]);
  const float gain = dora_gain(magnitude, sums);
  for (float& value : row) value *= gain;
}

/// A column's length needs every row, so this is a pass of its own.
std::vector<float> column_gains(const Weight& base, const Factors& factors) {
  constexpr std::int64_t step = 64;
  std::vector<PartialSums> sums(factors.width);
  std::vector<float> values;
  for (std::int64_t first = 0; first < base.rows(); first += step) {
    const std::int64_t rows = std::min(step, base.rows() - first);
    values.resize(rows * factors.width);
    base.read(first, values);
    add_product(factors, first, values);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t j = 0; j < factors.width; ++j)
        sums[j][(first + row) % kPartialSums] += squared(values[row * factors.width + j]);
    }
  }
  std::vector<float> gains(factors.width);
  std::ranges::transform(factors.magnitude, sums, gains.begin(), dora_gain);
  return gains;
}

Factors factors_of(const Weight& base, const Lora& lora) {
  const auto [rows, width, rank] = std::tuple(base.rows(), base.width(), lora.a.rows());
  const std::vector<float> a = floats_of(lora.a);
  const std::vector<float> b = floats_of(lora.b);
  Factors factors{.rank = rank, .width = width, .scale = lora.scale};
  factors.left.resize(rows * rank);
  factors.right.resize((width + kStrip - 1) / kStrip * kStrip * rank);
  for (std::int64_t k = 0; k < rank; ++k) {
    for (std::int64_t i = 0; i < rows; ++i)
      factors.left[i * rank + k] = lora.inputs_first ? a[k * rows + i] : b[i * rank + k];
    for (std::int64_t j = 0; j < width; ++j) {
      factors.right[(j / kStrip * rank + k) * kStrip + j % kStrip] =
          lora.inputs_first ? b[j * rank + k] : a[k * width + j];
    }
  }
  if (lora.magnitude) factors.magnitude = floats_of(*lora.magnitude);
  if (lora.magnitude && lora.inputs_first) factors.column_gains = column_gains(base, factors);
  return factors;
}

class AdaptedRows {
 public:
  AdaptedRows(Weight base, const Lora& lora) : base_(std::move(base)), lora_(lora) {}

  void read(std::int64_t first_row, std::span<float> out) {
    const std::int64_t width = base_.width();
    const std::int64_t rows = std::ssize(out) / width;
    const auto factors = factors_for(rows);
    base_.read(first_row, out);
    for (std::int64_t i = 0; i < rows; i += kRowsAtOnce)
      add_product(*factors, first_row + i, out.subspan(i * width, std::min(kRowsAtOnce, rows - i) * width));
    for (std::int64_t i = 0; lora_.magnitude && i < rows; ++i) {
      const std::span row = out.subspan(i * width, width);
      if (lora_.inputs_first) {
        std::ranges::transform(row, factors->column_gains, row.begin(), std::multiplies());
      } else {
        rescale_row(row, factors->magnitude[first_row + i]);
      }
    }
  }

 private:
  /// The readers share one decoding of the factors. It is let go when as many rows have been asked for as
  /// there are, so that a model's layers do not pile up.
  std::shared_ptr<const Factors> factors_for(std::int64_t rows) {
    const std::scoped_lock lock(mutex_);
    if (!factors_) {
      factors_ = std::make_shared<Factors>(factors_of(base_, lora_));
      rows_left_ = base_.rows();
    }
    rows_left_ -= rows;
    return rows_left_ > 0 ? factors_ : std::exchange(factors_, nullptr);
  }

  Weight base_;
  Lora lora_;
  std::mutex mutex_;
  std::shared_ptr<const Factors> factors_;
  std::int64_t rows_left_ = 0;
};

}  // namespace

Weight adapted(const Weight& base, const Lora& lora) {
  // The encoding has all that the values depend on besides the parts. It is in released digests.
  std::string encoding =
      fmt::format("lora({}) rank {} scale {:08x} {}", base.encoding(), lora.a.rows(),
                  std::bit_cast<std::uint32_t>(lora.scale), lora.inputs_first ? "in-out" : "out-in");
  std::vector<StoredTensor> parts = base.parts();
  const auto include = [&](std::string_view role, const Weight& tensor) {
    encoding += fmt::format(" {}({})", role, tensor.encoding());
    parts.insert(parts.end(), tensor.parts().begin(), tensor.parts().end());
  };
  include("a", lora.a);
  include("b", lora.b);
  if (lora.magnitude) include("magnitude", *lora.magnitude);
  return {base.shape(), std::move(encoding), std::move(parts),
          std::bind_front(&AdaptedRows::read, std::make_shared<AdaptedRows>(base, lora))};
}

}  // namespace lockstep
