#pragma once

#include "weights/checkpoint.hpp"
#include "weights/gguf/container.hpp"

namespace lockstep::gguf {

/// What a Hugging Face folder would hold for the model that llama.cpp makes of a file.
struct Translation {
  Field config;
  Weights weights;
};

/// Refuses, by its name in the file, any setting or tensor that has no place in that.
Translation translate(const Container& container);

}  // namespace lockstep::gguf
