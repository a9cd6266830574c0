#include "lowering/backend_choice.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"

namespace lockstep {

std::optional<std::string> exact_obstacle(const Device& device) {
  if (device.kind == Device::Kind::mps) return "Exact numerics do not run on MPS.";
  return device.kind == Device::Kind::cuda ? exact::cuda_obstacle(device.index) : std::nullopt;
}

Device exact_device(const std::string& request, const Device& device, const Observer& observer) {
  const auto obstacle = exact_obstacle(device);
  if (!obstacle) return device;
  if (request != "auto" && device.kind == Device::Kind::cuda)
    throw run_failed("{} Use --device cpu, which gives the same bits.", *obstacle);
  observer.note(*obstacle + " So this run is on the CPU, which gives the same bits.");
  return {Device::Kind::cpu};
}

std::vector<std::string> exact_paths(const Device& device) {
  return device.kind == Device::Kind::cuda ? exact::cuda_paths(device.index) : exact::cpu_paths();
}

std::string exact_path(const Device& device) {
  const bool on_gpu = device.kind == Device::Kind::cuda;
  const std::vector<std::string> paths = exact_paths(device);
  const char* variable = on_gpu ? "LOCKSTEP_CUDA_PATH" : "LOCKSTEP_CPU_ISA";
  std::string path = environment(variable).value_or(paths.front());
  if (std::ranges::find(paths, path) == paths.end()) {
    throw bad_input("{} is \"{}\", which this {} cannot run. Unset it, or choose one of: {}.", variable, path,
                    on_gpu ? "GPU" : "processor", fmt::join(paths, ", "));
  }
  return path;
}

std::unique_ptr<exact::Backend> open_backend(const Device& device, const std::string& path, int threads) {
  return device.kind == Device::Kind::cuda ? exact::cuda_backend(path, device.index)
                                           : exact::cpu_backend(path, threads);
}

}  // namespace lockstep
