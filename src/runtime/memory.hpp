#pragma once

#include <cstdint>

#include "runtime/device.hpp"

namespace lockstep {

/// The bytes that a run may plan on: most of what is free on a CUDA device, and else most of what the machine
/// or its container has.
std::int64_t usable_memory(const Device& device);

/// The most memory that LibTorch has held on a CUDA device in this process, and 0 for any other.
std::int64_t peak_memory(const Device& device);

/// Gives a CUDA device back what LibTorch holds there for reuse.
void release_cached_memory(const Device& device);

/// Has the process keep some of the memory that it frees, if it scores on many cores. glibc would give a
/// layer's back to the system, and the next layer would wait for new pages, which on 16 cores can take a
/// third of the time. On a few, that is not worth the higher peak.
void keep_freed_memory(const Device& device, int threads);

/// Returns once a CUDA device has done all that is queued on it, and so let go of that work's memory.
void wait_for(const Device& device);

}  // namespace lockstep
