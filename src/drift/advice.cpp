#include "drift/advice.hpp"

#include <algorithm>
#include <cmath>

#include "drift/bits.hpp"
#include "report/verdict.hpp"
#include "statistics/spread.hpp"

namespace lockstep {
namespace {

/// One word that the shell leaves as it is.
std::string shell_word(const std::string& text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("-_./:@=+,").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

std::vector<std::pair<std::string, std::string>> settings_of(const Report& report, const Role& role) {
  return {{"device", report.context.device},
          {"numerics", report.context.numerics},
          {"dtype", dtype_of(report, report.*role.record)},
          {"batch-size", std::to_string(report.context.batch_size)},
          {"threads", std::to_string(report.determinism.threads)}};
}

}  // namespace

std::vector<std::string> notices(const Reading& reference, const Reading& candidate) {
  std::vector<std::string> lines;
  if (std::error_code ignored; fs::equivalent(reference.file, candidate.file, ignored))
    lines.emplace_back("The reference and the candidate are one file, so this shows nothing about a device.");
  const int ours = arithmetic_of(reference);
  const int theirs = arithmetic_of(candidate);
  if (ours != 0 && theirs != 0 && ours != theirs) {
    lines.push_back(
        fmt::format("The reports are exact in different versions of the arithmetic, {} and {}, so they are "
                    "held to the bands and not to equal bits.",
                    ours, theirs));
  }
  if ((divergence_of(reference) == nullptr) != (divergence_of(candidate) == nullptr)) {
    lines.push_back(fmt::format("Only the {} has a KL, so that was not compared. Evaluate both with --kl.",
                                divergence_of(reference) != nullptr ? "reference" : "candidate"));
  }
  for (const Reading* reading : {&reference, &candidate}) {
    const std::string_view role = reading == &reference ? "reference" : "candidate";
    if (reading->report) {
      for (const std::string& caveat : caveats_of(*reading->report))
        lines.push_back(fmt::format("Of the {}: {}", role, caveat));
      continue;
    }
    lines.push_back(
        depth_of(*reading) > Depth::ratio
            ? fmt::format(
                  "The {} was not written by Lockstep. It has no digests to show that the work is the "
                  "same, and is compared on the values that it has.",
                  role)
            : fmt::format("The {} has only a ratio, and is compared on that alone. A device that gets both "
                          "models equally wrong would pass.",
                          role));
    const auto level = text_of(find_at(reading->document, "meta.determinism.level"));
    if (level && *level != "strict")
      lines.push_back(
          fmt::format("The {}'s determinism level is \"{}\", so a rerun may differ.", role, *level));
  }
  return lines;
}

std::string what_is_not_compared(const Reading& reference, const Reading& candidate) {
  if (reference.report && candidate.report) {
    const auto fault = tokens_fault(reference, candidate);
    return fault ? "single tokens, because " + *fault : "";
  }
  if (depth_of(reference) == depth_of(candidate)) return {};
  constexpr std::array kLacking = {"all but the ratio", "all but the ratio and the perplexities",
                                   "digests and single tokens"};
  return fmt::format("{}, because the {} has no more",
                     kLacking.at(static_cast<size_t>(std::min(depth_of(reference), depth_of(candidate)))),
                     depth_of(reference) < depth_of(candidate) ? "reference" : "candidate");
}

std::string bisect_command(const Reading& reference, const Reading& candidate) {
  if (!reference.report || !candidate.report || tokens_fault(reference, candidate) ||
      reference.tokens.ids.empty())
    return {};
  std::optional<Role> worst;
  size_t window = 0;
  double largest = -1;
  for (const Role& role : distinct_roles(reference, candidate)) {
    const Spread spread =
        spread_between(reference.tokens, reference.tokens[role.losses], candidate.tokens[role.losses]);
    const double peak = std::abs(spread.windows[spread.worst_window()]);
    if (spread.unequal == 0 || peak <= largest) continue;
    worst = role;
    largest = peak;
    window = largest > 0 ? spread.worst_window() : spread.largest_at / reference.tokens.seq_len;
  }
  if (!worst) return {};

  const ModelRecord& model = *reference.report.*worst->record;
  std::string command =
      fmt::format("lockstep bisect {} --window={}", shell_word("--report=" + reference.label.path), window);
  if (!model.rounding.empty()) command += ' ' + shell_word("--round=" + model.rounding);
  const auto ours = settings_of(*reference.report, *worst);
  const auto theirs = settings_of(*candidate.report, *worst);
  for (const auto& [flag, value] : ours) command += ' ' + shell_word(fmt::format("--{}={}", flag, value));
  for (size_t i = 0; i < ours.size(); ++i) {
    if (theirs[i] != ours[i])
      command += ' ' + shell_word(fmt::format("--against-{}={}", theirs[i].first, theirs[i].second));
  }
  // The first run takes its version from the report, and the second takes the first's or else version 1.
  const int version = arithmetic_of(candidate);
  const bool other_version = version != 0 && version != std::max(arithmetic_of(reference), 1);
  if (other_version) command += fmt::format(" --against-arithmetic={}", version);
  // The same settings gave other losses, so the machines differ, and each must make a recording.
  if (ours == theirs && !other_version) command += " --record=window.safetensors";
  return fmt::format("{}{} {}", command, model.id.starts_with('-') ? " --" : "", shell_word(model.id));
}

}  // namespace lockstep
