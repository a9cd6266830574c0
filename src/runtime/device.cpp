#include "runtime/device.hpp"

#include <ATen/Context.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>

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

/// LibTorch counts GPUs that it cannot use: the MPS of a virtual Mac, which allocates nothing, and a CUDA
/// device older than its kernels. Only a trial tells, and this is the first line of its failure.
std::optional<std::string> failure_on(const Device& device) {
  try {
    at::ones({256}).to(at::Device(device.name())).sum().cpu();
    return std::nullopt;
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    return trim(message.substr(0, message.find('\n')), ". ");
  }
}

bool works(const Device& device, const Observer& observer) {
  const auto failure = failure_on(device);
  if (failure) observer.note(fmt::format("The device {} is not used: {}.", device.name(), *failure));
  return !failure;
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
    const Device gpu{Device::Kind::cuda, local_rank};
    if (gpus > local_rank && works(gpu, observer)) return gpu;
    if (cuda.has_driver && !cuda.loaded) observer.note(fmt::format("CUDA is not used: {}.", cuda.obstacle));
    const Device mps{Device::Kind::mps};
    return at::hasMPS() && local_rank == 0 && works(mps, observer) ? mps : Device{Device::Kind::cpu};
  }
  if (named->kind == Device::Kind::mps) {
    if (const auto failure = at::hasMPS() ? failure_on(*named) : "it needs a Mac with Metal")
      throw run_failed("The device mps is not available: {}. Use --device cpu or auto.", *failure);
  }
  if (named->kind == Device::Kind::cuda && named->index >= gpus) {
    throw run_failed("The device {} is not available: {}. Choose another --device.",
                     local_rank > 0 ? named->name() : request,
                     cuda.loaded ? fmt::format("LibTorch sees {}", counted(gpus, "GPU")) : cuda.obstacle);
  }
  return *named;
}

std::vector<Device> available_devices(const Observer& observer) {
  std::vector<Device> devices = {{Device::Kind::cpu}};
  const CudaSupport& cuda = load_cuda();
  const int gpus = cuda.loaded ? at::detail::getCUDAHooks().deviceCount() : 0;
  if (gpus == 0) {
    observer.note(
        fmt::format("There is no CUDA device: {}.",
                    cuda.loaded ? "the driver shows none, or is too old for this LibTorch" : cuda.obstacle));
  }
  for (int index = 0; index < gpus; ++index) devices.push_back({Device::Kind::cuda, index});
  if (at::hasMPS() && works({Device::Kind::mps}, observer)) devices.push_back({Device::Kind::mps});
  return devices;
}

}  // namespace lockstep
