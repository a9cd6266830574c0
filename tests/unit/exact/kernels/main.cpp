// Compares every back end of one device with the reference, to the bit, on seeded cases.
// Usage: check_kernels cpu|cuda [PART PARTS [FAMILY...]]   (one share of the cases, from 0, for a slow tool)

#include <cfenv>
#include <cinttypes>
#include <cstdio>
#include <exception>
#include <set>

#include "cases.hpp"
#include "exact/float_mode.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

using namespace lockstep::exact;

namespace {

/// Rounds upward and flushes subnormals, which no result may notice.
void set_hostile_float_mode() {
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
  asm volatile("mrs x9, fpcr; orr x9, x9, #0x1000000; msr fpcr, x9" ::: "x9");
#endif
}

/// The results' bits, with one NaN for all.
std::vector<std::uint32_t> results(const Family& family, int seed, Backend& backend, bool on_gpu,
                                   bool hostile) {
  Memory memory(on_gpu);
  const Call call = family.prepare(seed, memory);
  const StandardFloatMode restore;
  if (hostile) set_hostile_float_mode();
  const auto [data, count] = call(backend);
  std::vector<std::uint32_t> bits;
  for (const float value : memory.download(data, count)) {
    bits.push_back(magnitude_bits(value) > 0x7f800000U ? 0x7fc00000U : to_bits(value));
  }
  return bits;
}

bool agree(const std::vector<std::uint32_t>& expected, const std::vector<std::uint32_t>& actual,
           const std::string& label) {
  size_t wrong = 0;
  size_t first = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i] != actual[i] && wrong++ == 0) first = i;
  }
  if (wrong != 0) {
    std::printf("%s: %zu of %zu differ. Result %zu is %a, not %a\n", label.c_str(), wrong, expected.size(),
                first, from_bits(actual[first]), from_bits(expected[first]));
  }
  return wrong == 0;
}

int run(bool on_gpu, int part, int parts, const std::set<std::string>& names) {
  std::vector<std::unique_ptr<Backend>> backends;
  for (const std::string& path : on_gpu ? cuda_paths(0) : cpu_paths()) {
    backends.push_back(on_gpu ? cuda_backend(path, 0) : cpu_backend(path, 3));
    std::printf("path %s\n", path.c_str());
  }
  const auto reference = reference_backend();
  std::uint64_t digest = 0xcbf29ce484222325;  // FNV-1a, a word at a time.
  int passed = 0;
  int failed = 0;
  int number = 0;
  for (const Family& family : families()) {
    if (names.empty() ? family.is_for_gpus && !on_gpu : !names.contains(family.name)) continue;
    for (int seed = 0; seed < family.cases; ++seed) {
      if (number++ % parts != part) continue;
      const auto expected = results(family, seed, *reference, false, false);
      for (const std::uint32_t word : expected) digest = (digest ^ word) * 0x100000001b3;
      for (const auto& backend : backends) {
        const std::string label = backend->name() + " " + family.name + " " + std::to_string(seed);
        ++(agree(expected, results(family, seed, *backend, on_gpu, seed % 2 == 0), label) ? passed : failed);
      }
    }
    if (parts > 1 || !names.empty() || family.digest == 0) continue;
    std::printf("digest %016" PRIx64 "%s\n", digest,
                digest == family.digest ? "" : ", which is not this arithmetic's");
    ++(digest == family.digest ? passed : failed);
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const bool on_gpu = argc > 1 && std::string(argv[1]) == "cuda";
    return argc > 3 ? run(on_gpu, std::stoi(argv[2]), std::stoi(argv[3]), {argv + 4, argv + argc})
                    : run(on_gpu, 0, 1, {});
  } catch (const std::exception& error) {
    std::printf("%s\n", error.what());
    return 1;
  }
}
