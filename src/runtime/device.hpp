#pragma once

#include <string>
#include <vector>

#include "lockstep/observer.hpp"

namespace lockstep {

struct Device {
  enum class Kind { cpu, cuda, mps };
  Kind kind = Kind::cpu;
  int index = 0;

  /// "cpu", "cuda:0" or "mps", which is also how LibTorch spells it.
  std::string name() const;
};

/// The device that --device asks for. "auto" is the first of CUDA, MPS and the CPU that works, with a
/// notice for one that is there and does not. One that is named and absent is an error. Of several ranks on a
/// machine, each takes the GPU of its number.
Device select_device(const std::string& request, const Observer& observer, int local_rank = 0);

/// The CPU, and then every GPU. Notices say why there is no CUDA device, or that MPS cannot allocate. Call it
/// after configure_determinism().
std::vector<Device> available_devices(const Observer& observer);

}  // namespace lockstep
