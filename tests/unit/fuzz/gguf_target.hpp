#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"

namespace lockstep::test {

/// Whole models of a few KiB, most of which is header.
std::vector<std::string> gguf_seeds();

/// Reads the container, decodes every weight, and uses the tokenizer.
void open_whole_gguf(const fs::path& path);

}  // namespace lockstep::test
