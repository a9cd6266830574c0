#include "runtime/platform.hpp"

#include <ATen/Version.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <torch/version.h>

#include <array>
#include <fstream>

#include "runtime/cuda.hpp"

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

namespace lockstep {
namespace {

#ifdef __APPLE__
std::string system_text(const char* name) {
  std::array<char, 256> text{};
  size_t size = text.size() - 1;
  return sysctlbyname(name, text.data(), &size, nullptr, 0) == 0 ? text.data() : "unknown";
}

std::string cpu_name() { return system_text("machdep.cpu.brand_string"); }
std::string os_name() { return "macOS " + system_text("kern.osproductversion"); }
#else
/// The value on the first `key: value` or `key="value"` line of a system file, or nothing.
std::string system_text(const char* path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const size_t separator = line.find_first_not_of(" \t", key.size());
    if (!line.starts_with(key) || separator != line.find_first_of(":=")) continue;
    const size_t start = line.find_first_not_of(" \"", separator + 1);
    if (start != std::string::npos) return line.substr(start, line.find_last_not_of(" \"") + 1 - start);
  }
  return {};
}

std::string cpu_name() {
  const auto info = [](std::string_view key) { return system_text("/proc/cpuinfo", key); };
  if (info("model name").empty()) {
    return fmt::format("implementer {}, part {}", info("CPU implementer"), info("CPU part"));
  }
  // Virtual machines often give only the brand, which spans generations.
  return fmt::format("{} (family {}, model {})", info("model name"), info("cpu family"), info("model"));
}

std::string os_name() { return system_text("/etc/os-release", "PRETTY_NAME"); }
#endif

std::string libc_name() {
#if defined(__GLIBC__)
  return fmt::format("glibc {}", gnu_get_libc_version());
#elif defined(__APPLE__)
  return "libSystem";
#else
  return "unknown";
#endif
}

std::string blas_name() {
  if (at::hasMKL()) return at::get_mkl_version();
  const std::string config = at::show_config();
  constexpr std::string_view key = "BLAS_INFO=";
  const size_t at = config.find(key);
  if (at == std::string::npos) return "unknown";
  return config.substr(at + key.size(), config.find(',', at) - at - key.size());
}

}  // namespace

Properties describe_platform(const Device& device) {
  utsname system{};
  uname(&system);
  Properties platform = {
      {"cpu", cpu_name()},
      {"cpu_architecture", system.machine},
      {"cpu_instruction_set", at::get_cpu_capability()},
      {"os", os_name()},
      {"kernel", fmt::format("{} {}", system.sysname, system.release)},
      {"libc", libc_name()},
#ifdef __clang__
      {"compiler", "clang " __clang_version__},
#else
      {"compiler", "gcc " __VERSION__},
#endif
      {"libtorch", TORCH_VERSION},
      {"blas", blas_name()},
  };
  if (device.kind == Device::Kind::cuda) platform.merge(describe_gpu(device.index));
  // Apple's GPU is part of the processor, and its driver part of the system.
  if (device.kind == Device::Kind::mps) platform["gpu"] = platform["cpu"];
  return platform;
}

}  // namespace lockstep
