#include "runtime/device.hpp"

#include <ATen/Context.h>

#include <climits>
#include <optional>

#include "core/error.hpp"
#include "core/text.hpp"
#include "runtime/cuda.hpp"

namespace lockstep {
namespace {

/// Nothing for "auto".
std::optional<Device> parse_device(std::string_view request, int local_rank) {
  if (request == "auto") return std::nullopt;
  if (request == "cpu") return Device{Device::Kind::cpu};
  if (request == "mps") return Device{Device::Kind::mps};
  if (request == "cuda") return Device{Device::Kind::cuda, local_rank};
  if (constexpr std::string_view prefix = "cuda:"; request.starts_with(prefix)) {
    const std::int64_t index = whole_number(request.substr(prefix.size())).value_or(-1);
    if (index >= 0 && index <= INT_MAX) return Device{Device::Kind::cuda, static_cast<int>(index)};
  }
  throw bad_input("--device must be auto, cpu, cuda, cuda:N or mps, not \"{}\".", request);
}

}  // namespace

std::string Device::name() const {
  return kind == Kind::cuda ? fmt::format("cuda:{}", index) : kind == Kind::mps ? "mps" : "cpu";
}

Device select_device(const std::string& request, const Observer& observer, int local_rank) {
  const std::optional<Device> named = parse_device(request, local_rank);
  const CudaSupport& cuda = load_cuda();
  if (named && named->kind == Device::Kind::cpu) return *named;

  const int gpus = cuda.loaded ? at::detail::getCUDAHooks().deviceCount() : 0;
  if (!named) {
    if (gpus > local_rank) return {Device::Kind::cuda, local_rank};
    if (cuda.has_driver && !cuda.loaded) observer.note(fmt::format("CUDA is not used: {}.", cuda.obstacle));
    return {at::hasMPS() && local_rank == 0 ? Device::Kind::mps : Device::Kind::cpu};
  }
  if (named->kind == Device::Kind::mps && !at::hasMPS()) {
    throw run_failed("The device mps is not available: it needs a Mac with Metal. Use --device cpu or auto.");
  }
  if (named->kind == Device::Kind::cuda && named->index >= gpus) {
    throw run_failed("The device {} is not available: {}. Choose another --device.",
                     local_rank > 0 ? named->name() : request,
                     cuda.loaded ? fmt::format("LibTorch sees {}", counted(gpus, "GPU")) : cuda.obstacle);
  }
  return *named;
}

std::vector<Device> available_devices() {
  std::vector<Device> devices = {{Device::Kind::cpu}};
  const int gpus = load_cuda().loaded ? at::detail::getCUDAHooks().deviceCount() : 0;
  for (int index = 0; index < gpus; ++index) devices.push_back({Device::Kind::cuda, index});
  if (at::hasMPS()) devices.push_back({Device::Kind::mps});
  return devices;
}

}  // namespace lockstep
