#include "report/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "core/digest.hpp"

namespace lockstep {
namespace {

std::set<std::string_view> device_kinds(const RunContext& context) {
  std::set<std::string_view> kinds = {device_kind(context.device)};
  for (const RankRecord& earlier : context.resumed_from) kinds.insert(device_kind(earlier.device));
  for (const RankRecord& rank : context.ranks) kinds.insert(device_kind(rank.device));
  return kinds;
}

}  // namespace

std::string precision_of(const Report& report) {
  return report.context.numerics + ' ' + (report.context.tf32 ? "TF32" : report.context.dtype) +
         (report.subject.dtype.empty() ? "" : " with a " + report.subject.dtype + " subject");
}

const std::string& dtype_of(const Report& report, const ModelRecord& model) {
  return model.dtype.empty() ? report.context.dtype : model.dtype;
}

std::string no_tokenizer_digest() { return sha256(""); }

bool is_of_one_device_kind(const Report& report) { return device_kinds(report.context).size() == 1; }

std::vector<std::string> caveats_of(const Report& report) {
  std::vector<std::string> caveats;
  if (report.context.assurance != "strict")
    caveats.emplace_back("Calibration only: it ran with --assurance off.");
  if (report.context.tf32) caveats.emplace_back("TF32 was switched on.");
  if (report.determinism.level != "strict")
    caveats.push_back("Its determinism level is \"" + report.determinism.level + "\", not \"strict\".");
  if (!gate_passed(report)) caveats.emplace_back("The subject FAILED its --max-ratio gate.");
  if (!report.baseline.reused_from.empty())
    caveats.push_back("The baseline's losses come from an earlier run on " + report.baseline.reused_from +
                      '.');
  if (!report.context.resumed_from.empty())
    caveats.emplace_back("Some of its losses were computed on another platform, before the run was resumed.");
  if (!is_of_one_device_kind(report))
    caveats.push_back(
        fmt::format("Its windows were shared between {}.", fmt::join(device_kinds(report.context), " and ")));
  return caveats;
}

}  // namespace lockstep
