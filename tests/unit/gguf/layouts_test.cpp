// tests/e2e/test_gguf_blocks.py holds the block types to the gguf package.

#include "weights/gguf/layouts.hpp"

#include <algorithm>

#include "core/random.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

using namespace lockstep;

namespace {

/// Its bytes are seeded, and small enough that every float16 among them is finite.
gguf::BlockTensor seeded_tensor(const gguf::BlockType& type, std::int64_t rows, std::int64_t columns) {
  Random random(type.id);
  std::string bytes(rows * columns / type.values * type.bytes, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random.below(256) & 0xBB);
  const test::TemporaryFolder folder;
  write_file(folder.path() / "tensor", bytes);
  const auto file = std::make_shared<MappedFile>(folder.path() / "tensor");
  return {&type, {std::string(type.name), {rows, columns}, file->bytes(), file}};
}

std::vector<float> read_in_steps(const Weight& weight, std::int64_t step) {
  std::vector<float> values(weight.rows() * weight.width());
  for (std::int64_t row = 0; row < weight.rows(); row += step)
    weight.read(row, std::span(values).subspan(row * weight.width(),
                                               std::min(step, weight.rows() - row) * weight.width()));
  return values;
}

}  // namespace

TEST_CASE("every layout gives the stored values, whichever rows are read together") {
  constexpr std::int64_t kRows = 24;
  constexpr std::int64_t kColumns = 512;
  for (const gguf::BlockType& type : gguf::block_types()) {
    CAPTURE(type.name);
    const gguf::BlockTensor tensor = seeded_tensor(type, kRows, kColumns);
    const std::vector<float> stored = read_in_steps(gguf::as_stored(tensor), kRows);
    std::vector<float> turned;
    for (std::int64_t column = 0; column < kColumns; ++column) {
      for (std::int64_t row = 0; row < kRows; ++row) turned.push_back(stored[row * kColumns + column]);
    }
    std::vector<float> swapped;
    for (const int half : {0, 12}) {
      for (const int row : {0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, 11})
        std::copy_n(&stored[(half + row) * kColumns], kColumns, std::back_inserter(swapped));
    }
    CHECK((read_in_steps(gguf::as_stored(tensor), 5) == stored));
    CHECK((read_in_steps(gguf::transposed(tensor), 75) == turned));
    CHECK((read_in_steps(gguf::with_axes_swapped(tensor, {3, 2, 2}), 5) == swapped));
  }
}

TEST_CASE("the layouts of one tensor have the encodings that stored digests hold") {
  const auto q4 = std::ranges::find(gguf::block_types(), "Q4_0", &gguf::BlockType::name);
  const gguf::BlockTensor square = seeded_tensor(*q4, 32, 32);
  CHECK(gguf::as_stored(square).encoding() == "GGUF Q4_0");
  CHECK(gguf::transposed(square).encoding() == "GGUF Q4_0 transposed");
  CHECK(gguf::with_axes_swapped(square, {8, 2}).encoding() == "GGUF Q4_0 swapped 8x2x1");
}
