#include <algorithm>
#include <chrono>

#include "config/config.hpp"
#include "core/digest.hpp"
#include "core/text.hpp"
#include "data/npy.hpp"
#include "diagnose/instruments.hpp"
#include "diagnose/workloads.hpp"
#include "engine/runner.hpp"

namespace lockstep::diagnose {
namespace {

constexpr int kProbeFormat = 1;
constexpr int kRepeats = 10;

/// Runs one operator, stores each result that has new bits, and returns its entry in gpu_info.json.
Json run_operator(const std::string& name, const Workload& workload, const fs::path& out, Table& table) {
  std::vector<std::string> digests;
  std::vector<double> milliseconds;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    const NamedArrays results = workload.run();
    milliseconds.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
    const bool alone = results.contains("");
    const std::string bytes = alone ? encode_npy(results.at("")) : encode_npz(results);
    const std::string digest = sha256(bytes);
    if (std::ranges::count(digests, digest) == 0)
      write_file(out / fmt::format("{}_{}.{}", name, repeat, alone ? "npy" : "npz"), bytes);
    digests.push_back(digest);
  }
  std::ranges::sort(milliseconds);
  const bool agree = std::ranges::count(digests, digests.front()) == kRepeats;
  table.rows.push_back({{"operator", name},
                        {"inputs", workload.description},
                        {"repeats_agree", agree},
                        {"digest", digests.front().substr(0, 16)},
                        {"ms_with_copy", milliseconds[kRepeats / 2]}});
  return {{"inputs", workload.description},
          {"input_hash", workload.inputs_digest},
          {"repeats_agree", agree},
          {"digests", digests}};
}

}  // namespace

Diagnosis probe(const ProbeOptions& options, const Observer& observer) {
  const Runner runner(options.execution, resolve_threads(options.execution), 0, observer);
  std::error_code ignored;
  if (fs::exists(options.out, ignored) &&
      !(fs::is_directory(options.out, ignored) && fs::is_empty(options.out, ignored)))
    throw bad_input("{} is there already, and a probe replaces nothing. Choose another --out.",
                    options.out.string());
  if (!options.quick && runner.device().kind == Device::Kind::cpu)
    observer.note("The full sizes can take a CPU very long. --quick has smaller ones.");

  Table table{"operators", fmt::format("{} runs of each operator on {}", kRepeats, runner.device().name())};
  Json operators = Json::object();
  Diagnosis diagnosis;
  Progress progress{.task = "Probing", .unit = "operators", .total = std::ssize(kProbedOperators)};
  observer.progress(progress);
  for (const std::string& name : kProbedOperators) {
    operators[name] =
        run_operator(name, make_workload(name, runner.device(), options.quick), options.out, table);
    diagnosis.passed &= operators[name]["repeats_agree"].get<bool>();
    ++progress.done;
    observer.progress(progress);
  }
  Properties platform = runner.context().platform;
  write_file(options.out / "gpu_info.json",
             format_json({{"format", kProbeFormat},
                          {"device", runner.device().name()},
                          {"name", platform.contains("gpu") ? platform["gpu"] : platform["cpu"]},
                          {"quick", options.quick},
                          {"threads", runner.determinism().threads},
                          {"platform", platform},
                          {"operators", operators}}));
  diagnosis.tables = {table};
  diagnosis.summary = fmt::format("{} The results are in {}.",
                                  diagnosis.passed ? "PASS: every operator repeated its bits."
                                                   : "FAIL: an operator gave other bits on a repeat.",
                                  options.out.string());
  return diagnosis;
}

}  // namespace lockstep::diagnose
