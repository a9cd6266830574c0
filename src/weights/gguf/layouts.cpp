// Each encoding here enters weights digests. With the shape and the bytes it decides every value.

#include "weights/gguf/layouts.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep::gguf {
namespace {

/// The bytes of `count` values from `first` on, both of which are whole blocks.
std::string_view blocks_at(const BlockTensor& tensor, std::int64_t first, std::int64_t count) {
  const BlockType& type = *tensor.type;
  return tensor.stored.bytes.substr(first / type.values * type.bytes, count / type.values * type.bytes);
}

void decode_at(const BlockTensor& tensor, std::int64_t first, std::span<float> out) {
  tensor.type->decode(blocks_at(tensor, first, std::ssize(out)).data(), out);
}

void release_at(const BlockTensor& tensor, std::int64_t first, std::int64_t count) {
  tensor.stored.file->release(blocks_at(tensor, first, count));
}

std::int64_t stored_row(RowAxes axes, std::int64_t row) {
  const std::int64_t run = row / axes.run;
  const std::int64_t within = run % (axes.first * axes.second);
  return (run - within + within % axes.first * axes.second + within / axes.first) * axes.run + row % axes.run;
}

}  // namespace

Weight as_stored(const BlockTensor& tensor) {
  if (tensor.type->values == 1) return Weight(tensor.stored);
  const auto decode = [tensor](std::int64_t first_row, std::span<float> out) {
    const std::int64_t first = first_row * tensor.stored.shape.back();
    decode_at(tensor, first, out);
    release_at(tensor, first, std::ssize(out));
  };
  return {tensor.stored.shape, fmt::format("GGUF {}", tensor.type->name), {tensor.stored}, decode};
}

Weight with_axes_swapped(const BlockTensor& tensor, RowAxes axes) {
  const std::int64_t width = tensor.stored.shape.back();
  const auto decode_vector = [=](std::int64_t, std::span<float> out) {
    std::vector<float> values(width);
    decode_at(tensor, 0, values);
    for (std::int64_t i = 0; i < width; ++i) out[i] = values[stored_row(axes, i)];
    release_at(tensor, 0, width);
  };
  const auto decode_matrix = [=](std::int64_t first_row, std::span<float> out) {
    std::int64_t lowest = tensor.stored.shape.front();
    std::int64_t end = 0;
    for (std::int64_t i = 0; i * width < std::ssize(out); ++i) {
      const std::int64_t row = stored_row(axes, first_row + i);
      decode_at(tensor, row * width, out.subspan(i * width, width));
      lowest = std::min(lowest, row);
      end = std::max(end, row + 1);
    }
    if (lowest < end) release_at(tensor, lowest * width, (end - lowest) * width);
  };
  return {tensor.stored.shape,
          fmt::format("GGUF {} swapped {}x{}x{}", tensor.type->name, axes.first, axes.second, axes.run),
          {tensor.stored},
          tensor.stored.shape.size() == 1 ? Weight::Decoder(decode_vector) : decode_matrix};
}

Weight transposed(const BlockTensor& tensor) {
  const std::int64_t rows = tensor.stored.shape.front();
  const std::int64_t columns = tensor.stored.shape.back();
  const auto decode = [=](std::int64_t first, std::span<float> out) {
    // Of each stored row, only the blocks that hold these columns.
    const std::int64_t count = std::ssize(out) / rows;
    const std::int64_t block = tensor.type->values;
    const std::int64_t skipped = first % block;
    std::vector<float> values((skipped + count + block - 1) / block * block);
    for (std::int64_t row = 0; row < rows; ++row) {
      decode_at(tensor, row * columns + first - skipped, values);
      for (std::int64_t i = 0; i < count; ++i) out[i * rows + row] = values[skipped + i];
    }
    release_at(tensor, 0, rows * columns);
  };
  return {{columns, rows}, fmt::format("GGUF {} transposed", tensor.type->name), {tensor.stored}, decode};
}

}  // namespace lockstep::gguf
