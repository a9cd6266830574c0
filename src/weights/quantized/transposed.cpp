#include "weights/quantized/transposed.hpp"

#include <mutex>
#include <utility>

namespace lockstep {
namespace {

class HeldValues {
 public:
  /// All values of `matrix`, for a reader of so many of its columns.
  std::shared_ptr<const std::vector<float>> lend(const Weight& matrix, std::int64_t columns) {
    const std::scoped_lock lock(mutex_);
    if (!values_) {
      values_ = std::make_shared<std::vector<float>>(matrix.rows() * matrix.width());
      matrix.read(0, *values_);
      unread_ = matrix.width();
    }
    unread_ -= columns;
    if (unread_ > 0) return values_;
    return std::exchange(values_, nullptr);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<std::vector<float>> values_;
  std::int64_t unread_ = 0;
};

}  // namespace

Weight transposed_matrix(const Weight& matrix) {
  const auto decode = [matrix, held = std::make_shared<HeldValues>()](std::int64_t first_row,
                                                                      std::span<float> out) {
    const std::int64_t width = matrix.rows();
    const std::int64_t pitch = matrix.width();
    const std::int64_t rows = std::ssize(out) / width;
    const auto values = held->lend(matrix, rows);
    for (std::int64_t column = 0; column < width; ++column) {
      for (std::int64_t row = 0; row < rows; ++row)
        out[row * width + column] = (*values)[column * pitch + first_row + row];
    }
  };
  return {{matrix.width(), matrix.rows()}, matrix.encoding() + " transposed", matrix.parts(), decode};
}

}  // namespace lockstep
