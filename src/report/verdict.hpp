#pragma once

#include <string>
#include <vector>

#include "report/report.hpp"

/// What a report says of its subject, and how far to rely on that.
namespace lockstep {

/// The gates that were set, each held to the worse end of its interval.
std::vector<Gate> gates_of(const Report& report);

/// False if one of them failed.
bool gate_passed(const Report& report);

/// "the interval's upper end is above --max-kl 0.01".
std::string gate_text(const Gate& gate);

/// Where the figures could mislead: the heads differ, or a distant subject has the better perplexity.
std::vector<std::string> divergence_notices(const Report& report);

/// What a reader must know before relying on a report, a sentence each. It includes those notices.
std::vector<std::string> caveats_of(const Report& report);

/// What is measured of a model that quantizes its activations. `activations` is kEmulated or kIgnored.
std::string activations_caveat(std::string_view model, std::string_view activations);

/// Whether one kind of device scored all the windows of this run.
bool is_of_one_device_kind(const Report& report);

/// The mean KL, in nats, from which on a subject counts as far from its baseline.
inline constexpr double kDistantKl = 0.05;

}  // namespace lockstep
