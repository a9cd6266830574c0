#include "runtime/memory.hpp"

#include <ATen/DeviceAccelerator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <fstream>

namespace lockstep {
namespace {

bool is_cuda(const Device& device) { return device.kind == Device::Kind::cuda; }
c10::DeviceIndex index_of(const Device& device) { return static_cast<c10::DeviceIndex>(device.index); }
c10::DeviceAllocator& cuda_allocator() { return *c10::getDeviceAllocator(at::kCUDA); }

std::int64_t host_memory() {
  const std::int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  std::int64_t limit = 0;  // The file says "max" where there is none.
  return std::ifstream("/sys/fs/cgroup/memory.max") >> limit ? std::min(installed, limit) : installed;
}

}  // namespace

std::int64_t usable_memory(const Device& device) {
  if (!is_cuda(device)) return host_memory() / 10 * 8;
  release_cached_memory(device);
  return static_cast<std::int64_t>(cuda_allocator().getMemoryInfo(index_of(device)).first) / 10 * 9;
}

std::int64_t peak_memory(const Device& device) {
  return is_cuda(device) ? cuda_allocator().getDeviceStats(index_of(device)).reserved_bytes[0].peak : 0;
}

void release_cached_memory(const Device& device) {
  if (is_cuda(device)) cuda_allocator().emptyCache();
}

void keep_freed_memory(const Device& device, int threads) {
  constexpr int kFewThreads = 8;
  if (device.kind != Device::Kind::cpu || threads <= kFewThreads) return;
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);  // The most that it allows.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

void wait_for(const Device& device) {
  if (is_cuda(device)) at::accelerator::synchronizeDevice(index_of(device));
}

}  // namespace lockstep
