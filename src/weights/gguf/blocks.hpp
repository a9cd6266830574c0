#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace lockstep::gguf {

/// How a tensor's values are stored: each row as a whole number of blocks.
struct BlockType {
  std::uint32_t id;  ///< Its number in a file.
  std::string_view name;
  std::int64_t values;  ///< In a block.
  std::int64_t bytes;
  /// Fills `out` from as many blocks as that takes, with the same bits on every machine.
  void (*decode)(const char* blocks, std::span<float> out);
};

/// All that can be read.
std::span<const BlockType> block_types();

/// The name of a type that GGUF has and that is not read, or else nothing.
std::string_view unread_type_name(std::uint32_t id);

}  // namespace lockstep::gguf
