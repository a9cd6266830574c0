// Which paths this processor and its operating system can run.

#if defined(__x86_64__)
#include <cpuid.h>
#endif
#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__APPLE__)
#include <sys/sysctl.h>
#endif

#include "exact/cpu/kernels.hpp"
#include "lockstep/error.hpp"

namespace lockstep::exact {
namespace {

struct Path {
  const char* name;
  bool (*usable)();
  cpu::PathKernels kernels;
};

#if defined(__x86_64__)

/// Leaf 7 of CPUID, for the features that not every compiler has a name for.
struct ExtendedFeatures {
  explicit ExtendedFeatures(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

bool has_avx_vnni() {
  constexpr unsigned kAvxVnni = 1U << 4;
  return has_avx2() && ExtendedFeatures(0).eax >= 1 && (ExtendedFeatures(1).eax & kAvxVnni) != 0;
}

bool has_avx512_vnni() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vnni");
}

/// Linux lets a process use the tile registers only once it has asked, and the answer holds for all its
/// threads.
bool has_amx() {
#ifdef __linux__
  constexpr unsigned kTileAndInt8 = 3U << 24;
  constexpr long kRequestPermission = 0x1023;
  constexpr long kTileData = 18;
  return has_avx512_vnni() && (ExtendedFeatures(0).edx & kTileAndInt8) == kTileAndInt8 &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

std::vector<Path> built_paths() {
  return {
      {"amx", has_amx, {cpu::kAvx512Floats, cpu::kAmxProduct, cpu::kAmxHeads}},
      {"avx512vnni", has_avx512_vnni, {cpu::kAvx512Floats, cpu::kAvx512VnniProduct, cpu::kAvx512VnniHeads}},
      {"avxvnni", has_avx_vnni, {cpu::kAvx2Floats, cpu::kAvxVnniProduct, cpu::kAvxVnniHeads}},
      {"avx2", has_avx2, {cpu::kAvx2Floats, cpu::kAvx2Product, cpu::kAvx2Heads}}};
}

#elif defined(__aarch64__)

bool has_dot_product() {
#if defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__APPLE__)
  int present = 0;
  size_t size = sizeof present;
  return sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, nullptr, 0) == 0 && present != 0;
#else
  return false;
#endif
}

std::vector<Path> built_paths() {
  return {{"neon", has_dot_product, {cpu::kNeonFloats, cpu::kNeonProduct, cpu::kNeonHeads}}};
}

#else

std::vector<Path> built_paths() { return {}; }

#endif

}  // namespace

std::vector<std::string> cpu_paths() {
  std::vector<std::string> names;
  for (const Path& path : built_paths()) {
    if (path.usable()) names.emplace_back(path.name);
  }
  names.emplace_back("portable");
  return names;
}

std::unique_ptr<Backend> cpu_backend(const std::string& path, int threads) {
  if (path == "portable") return reference_backend();
  for (const Path& built : built_paths()) {
    if (path == built.name && built.usable()) {
      return cpu::make_driver(path, built.kernels, threads);
    }
  }
  std::string choices;
  for (const std::string& name : cpu_paths()) choices += (choices.empty() ? "" : ", ") + name;
  throw Error(Status::bad_input,
              "This processor has no path '" + path + "'. Choose one of: " + choices + ".");
}

}  // namespace lockstep::exact
