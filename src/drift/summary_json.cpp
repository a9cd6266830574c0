#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "lockstep/drift.hpp"

namespace lockstep {
namespace {

constexpr int kSummaryFormat = 1;

Json label_json(const ReportLabel& report) { return {{"path", report.path}, {"device", report.device}}; }

Json check_json(const DriftCheck& check) {
  Json entry = {{"name", check.name}, {"passed", check.passed}};
  if (const auto& measured = check.measurement) {
    entry["reference"] = measured->reference;
    entry["candidate"] = measured->candidate;
    entry["drift"] = measured->drift;
    entry["band"] = measured->band;
    entry["unit"] = measured->unit;
  }
  if (!check.detail.empty()) entry["detail"] = check.detail;
  return entry;
}

Json candidate_json(const CandidateDrift& candidate) {
  Json entry = label_json(candidate.report);
  entry["passed"] = candidate.passed;
  entry["bit_for_bit"] = candidate.bit_for_bit;
  entry["checks"] = Json::array();
  for (const DriftCheck& check : candidate.checks) entry["checks"].push_back(check_json(check));
  entry["context"] = Json::array();
  for (const Difference& difference : candidate.context) {
    entry["context"].push_back({{"field", difference.field},
                                {"reference", or_null(difference.reference)},
                                {"candidate", or_null(difference.candidate)}});
  }
  entry["notices"] = candidate.notices;
  if (!candidate.reference.empty()) entry["reference"] = candidate.reference;
  if (!candidate.unequal_to.empty()) entry["unequal_to"] = candidate.unequal_to;
  if (!candidate.not_compared.empty()) entry["not_compared"] = candidate.not_compared;
  if (!candidate.bisect.empty()) entry["bisect"] = candidate.bisect;
  return entry;
}

}  // namespace

std::string drift_json(const DriftResult& result) {
  Json candidates = Json::array();
  for (const CandidateDrift& candidate : result.candidates) candidates.push_back(candidate_json(candidate));
  Json devices = Json::array();
  for (const RequiredDevice& required : result.required_devices) {
    devices.push_back({{"device", required.device}, {"present", required.present}});
    if (!required.stub.empty()) devices.back()["stub"] = required.stub;
  }
  Json document = {{"format", kSummaryFormat},
                   {"passed", result.passed},
                   {"gates_passed", result.gates_passed},
                   {"reference", label_json(result.reference)},
                   {"candidates", candidates},
                   {"required_devices", devices}};
  if (!result.not_compared.empty()) document["not_compared"] = result.not_compared;
  return format_json(document);
}

}  // namespace lockstep
