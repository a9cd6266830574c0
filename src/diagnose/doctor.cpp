#include <cmath>

#include "core/digest.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "core/text.hpp"
#include "diagnose/instruments.hpp"
#include "diagnose/self_test.hpp"
#include "lowering/backend_choice.hpp"
#include "runtime/cuda.hpp"
#include "runtime/determinism.hpp"
#include "runtime/environment.hpp"
#include "runtime/platform.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep::diagnose {
namespace {

constexpr size_t kShownDigest = 16;

/// What a variable that is set does to a run.
std::string effect_of(const std::string& name, const std::string& value) {
  if (name == "CUBLAS_WORKSPACE_CONFIG")
    return is_reproducible_workspace(value) ? "kept" : "refused: cuBLAS is not reproducible under it";
  if (name.find("TF32") != std::string::npos)
    return value == "0" ? "keeps TF32 off" : "would switch TF32 on, so it is set to 0";
  if (name == "OMP_THREAD_LIMIT") return "can withhold threads, which fails the proof of the settings";
  if (name.ends_with("_NUM_THREADS") || name.ends_with("_DYNAMIC")) return "overridden by --threads";
  return "can change native results, and is recorded in reports";
}

/// Lists the variables as the user set them, and then clears the one that would stop the examination.
Table variables(Diagnosis& diagnosis) {
  Table table{"variables", "Variables that bear on numerics"};
  for (const auto& [name, value] : recorded_environment()) {
    table.rows.push_back({{"variable", name}, {"value", value}, {"effect", effect_of(name, value)}});
    if (name != "CUBLAS_WORKSPACE_CONFIG" || is_reproducible_workspace(value)) continue;
    diagnosis.passed = false;
    unsetenv(name.c_str());
  }
  return table;
}

template <typename Float>
std::string libm_digest(Float (*function)(Float), double low, double high) {
  Random random(0);
  std::vector<Float> results(1 << 16);
  for (Float& result : results) result = function(static_cast<Float>(low + (high - low) * random.uniform()));
  return sha256(bytes_of(results)).substr(0, kShownDigest);
}

Table libm() {
  Table table{"libm", "Digests of libm, which differ where its results do"};
  const auto add = [&](const char* name, float (*narrow)(float), double (*wide)(double), double low,
                       double high) {
    table.rows.push_back({{"function", name},
                          {"float32", libm_digest(narrow, low, high)},
                          {"float64", libm_digest(wide, low, high)}});
  };
  add("exp", expf, exp, -20, 20);
  add("log", logf, log, 0x1p-10, 100);
  add("tanh", tanhf, tanh, -5, 5);
  return table;
}

void add_self_tests(const Device& device, int threads, Table& table, Diagnosis& diagnosis) {
  const std::vector<std::string> paths = exact_paths(device);
  try {
    if (const std::string chosen = exact_path(device); chosen != paths.front())
      diagnosis.notices.push_back(
          fmt::format("A variable forces the slower path {} on {}.", chosen, device.name()));
  } catch (const Error& error) {
    diagnosis.notices.push_back(fmt::format("{}: {}", device.name(), error.what()));
    diagnosis.passed = false;
  }
  for (const std::string& path : paths) {
    // Version 1 has the plain key, which scripts read.
    Json row = {{"device", device.name()}, {"path", path}};
    bool held = true;
    for (int version = 1; version <= exact::kNewestArithmetic; ++version) {
      const std::string digest = run_self_test(device, path, version, threads);
      row[version == 1 ? "digest" : fmt::format("digest_{}", version)] = digest;
      held &= digest == kSelfTestDigests.at(version - 1);
    }
    row["held"] = held;
    table.rows.push_back(row);
    diagnosis.passed &= held;
  }
}

}  // namespace

Diagnosis examine_machine(const Observer& observer) {
  Diagnosis diagnosis;
  const Table environment = variables(diagnosis);
  const int threads = available_cores();
  configure_determinism("cpu", threads, 0, observer);
  const std::vector<Device> found =
      available_devices({.note = [&](const std::string& notice) { diagnosis.notices.push_back(notice); }});

  Table devices{"devices", "Devices"};
  Table platform{"platform", "Platform"};
  Table settings{"settings", "Determinism settings, as read back"};
  Table proofs{"proofs", "Proofs"};
  Table self_tests{"self_test", "Self-test of the exact kernels"};
  const auto add_proof = [&](const std::string& device, const Proof& proof) {
    proofs.rows.push_back(
        {{"device", device}, {"proof", proof.name}, {"held", proof.held}, {"detail", proof.detail}});
    diagnosis.passed &= proof.held;
  };
  const Properties wanted = wanted_settings();
  for (const auto& [name, value] : read_settings())
    settings.rows.push_back({{"setting", name}, {"value", value}, {"held", value == wanted.at(name)}});
  add_proof("all", prove_settings(threads));

  Properties host;
  std::string untested;
  for (const Device& device : found) {
    Properties own = describe_platform(device);
    own.merge(tokenizer_libraries());
    devices.rows.push_back({{"device", device.name()},
                            {"name", own.contains("gpu") ? own["gpu"] : own["cpu"]},
                            {"fingerprint", sha256(Json(own).dump()).substr(0, kShownDigest)}});
    for (const auto& [key, value] : own) {
      if (!host.contains(key))
        platform.rows.push_back({{"device", device.name()}, {"field", key}, {"value", value}});
    }
    if (host.empty()) host = own;
    add_proof(device.name(), prove_full_precision(device));
    // An old GPU is no fault.
    if (const auto obstacle = exact_obstacle(device)) {
      diagnosis.notices.push_back(device.kind == Device::Kind::mps ? *obstacle
                                                                   : device.name() + ": " + *obstacle);
      untested += fmt::format(" Exact numerics do not run on {}, so it had no self-test.", device.name());
    } else {
      add_self_tests(device, threads, self_tests, diagnosis);
    }
  }
  diagnosis.tables = {devices, platform, settings, proofs, environment, libm(), self_tests};
  diagnosis.summary = diagnosis.passed
                          ? fmt::format("PASS: every proof and self-test held on {}.{}",
                                        counted(std::ssize(devices.rows), "device"), untested)
                          : "FAIL: a proof or a self-test did not hold, or a variable is refused.";
  return diagnosis;
}

}  // namespace lockstep::diagnose
