#pragma once

#include <memory>
#include <optional>
#include <string>

#include "exact/backend.hpp"
#include "runtime/device.hpp"

namespace lockstep {

/// A sentence on why the device cannot run the exact kernels, if it cannot.
std::optional<std::string> exact_obstacle(const Device& device);

/// Where exact numerics run, once `request` has selected `device`. A GPU that "auto" took and that cannot run
/// them gives way to the CPU, with a notice: the bits are the same.
Device exact_device(const std::string& request, const Device& device, const Observer& observer);

/// All that the device can run, the fastest first.
std::vector<std::string> exact_paths(const Device& device);

/// The device's fastest path of exact kernels, or the one that LOCKSTEP_CPU_ISA or LOCKSTEP_CUDA_PATH names.
std::string exact_path(const Device& device);

std::unique_ptr<exact::Backend> open_backend(const Device& device, const std::string& path, int threads);

}  // namespace lockstep
