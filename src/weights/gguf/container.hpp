#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/json.hpp"
#include "core/safetensors.hpp"
#include "weights/gguf/blocks.hpp"

namespace lockstep::gguf {

struct BlockTensor {
  const BlockType* type;
  /// The outermost dimension is first, as everywhere else. The bytes lie in the file and fit the shape.
  StoredTensor stored;
};

struct Container {
  /// One flat mapping, whose keys keep their dots.
  Field metadata;
  std::map<std::string, BlockTensor> tensors;
  std::vector<std::shared_ptr<const MappedFile>> files;
};

/// Whether a file has GGUF's name or its first bytes.
bool is_gguf(const fs::path& path);

/// Maps one file, even if it is a part of a split model. Any fault in it is bad input.
Container read_file_alone(const fs::path& path);

/// Gives the path of the part that has this name and lies beside the first.
using PartFinder = std::function<fs::path(const std::string& name)>;

/// Maps a file and, if it is the first of a split model, all the others.
Container read_container(const fs::path& first, const PartFinder& find_part);

}  // namespace lockstep::gguf
