#include "report/conditions.hpp"

#include <nlohmann/json.hpp>

#include "core/escape.hpp"
#include "core/json.hpp"

namespace lockstep {
namespace {

/// The system's kernel can change with a reboot, and computes nothing.
Properties without_kernel(Properties platform) {
  platform.erase("kernel");
  return platform;
}

}  // namespace

Properties scoring_conditions(const Report& report) {
  const RunContext& context = report.context;
  Properties conditions = {{"lockstep.numerics", context.numerics}};
  if (context.numerics == "exact") {
    conditions["lockstep.arithmetic"] = std::to_string(context.arithmetic);
    return conditions;
  }
  conditions.insert({{"lockstep.version", report.version},
                     {"lockstep.dtype", context.dtype},
                     {"lockstep.batch_size", std::to_string(context.batch_size)},
                     {"meta.device", std::string(device_kind(context.device))},
                     {"meta.determinism.threads", std::to_string(report.determinism.threads)}});
  for (const auto& [name, value] : report.determinism.env) conditions["meta.determinism.env." + name] = value;
  for (const auto& [name, value] : report.determinism.torch)
    conditions["meta.determinism.torch." + name] = value;
  for (const auto& [name, value] : without_kernel(context.platform))
    conditions["lockstep.platform." + name] = value;
  // torchrun sets the first, and --threads overrides both.
  conditions.erase("meta.determinism.env.OMP_NUM_THREADS");
  conditions.erase("meta.determinism.env.MKL_NUM_THREADS");
  return conditions;
}

Properties work_conditions(const Report& report) {
  Properties conditions = scoring_conditions(report);
  conditions.insert({{"lockstep.digests.baseline_weights", report.baseline.weights_digest},
                     {"lockstep.digests.subject_weights", report.subject.weights_digest},
                     {"lockstep.digests.windows", report.dataset.windows_digest},
                     {"dataset.seq_len", std::to_string(report.dataset.seq_len)},
                     {"meta.determinism.level", report.determinism.level}});
  return conditions;
}

bool are_alike(const RankRecord& a, const RankRecord& b) {
  return device_kind(a.device) == device_kind(b.device) &&
         without_kernel(a.platform) == without_kernel(b.platform);
}

std::string differences(const Properties& there, const Properties& here) {
  Properties all = there;
  all.insert(here.begin(), here.end());
  const auto value = [](const Properties& side, const std::string& name) {
    return side.contains(name) ? printable(side.at(name)) : "unset";
  };
  // Native and exact runs have little in common, and this says it all.
  if (const std::string name = "lockstep.numerics"; value(there, name) != value(here, name))
    all = {{name, ""}};
  std::string lines;
  for (const auto& [name, ignored] : all) {
    if (value(there, name) != value(here, name))
      lines +=
          fmt::format("\n  {}: {} there, {} here", printable(name), value(there, name), value(here, name));
  }
  return lines;
}

std::string format_conditions(const Properties& conditions) {
  return nlohmann::json(conditions).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

Properties parse_conditions(std::string_view json, const std::string& source) {
  Properties conditions;
  for (const auto& [name, value] : parse_json(json, source).members()) conditions[name] = value.string();
  return conditions;
}

}  // namespace lockstep
