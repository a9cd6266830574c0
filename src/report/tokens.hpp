#pragma once

#include <array>
#include <vector>

#include "core/files.hpp"
#include "report/report.hpp"

/// The files that stand beside a report's JSON: its tokens, their losses and their spellings.
namespace lockstep {

/// Where one of the two models stands in a report and in its table.
struct Role {
  const char* name;
  ModelRecord Report::*record;
  std::vector<float> TokenTable::*losses;
};

inline constexpr std::array kRoles = {Role{"baseline", &Report::baseline, &TokenTable::baseline_loss},
                                      Role{"subject", &Report::subject, &TokenTable::subject_loss}};

/// A model's losses at the scored places, in window order.
std::vector<float> scored_losses(const TokenTable& table, const Role& role);

/// Reads a tokens.safetensors alone.
TokenTable read_tokens(const fs::path& path);

/// Whether a report's folder has either kind of table.
bool has_token_table(const fs::path& folder);

/// Reads a report folder's table with its spellings. That of a pack without text has no ids.
TokenTable read_token_table(const fs::path& folder);

/// The files that hold a table, by name. A loss that is not finite fails the run.
Files token_files(const TokenTable& table);

}  // namespace lockstep
