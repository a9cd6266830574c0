#pragma once

#include "engine/inputs.hpp"
#include "engine/score.hpp"
#include "lockstep/evaluate.hpp"

/// Turns what a run planned and measured into a report.
namespace lockstep {

DatasetRecord describe_dataset(const WindowPlan& plan, const Inputs& inputs);

/// Of the tokens in the plan's windows, and no others.
Spellings spellings_of(const WindowPlan& plan, const Tokenizer& tokenizer);

/// The columns of a token file, from those of two models. They may be one model's.
TokenTable token_table(const WindowPlan& plan, const Scores& baseline, const Scores& subject);

/// Absent if the heads have one size.
std::optional<UnequalHeads> unequal_heads(const Scores& baseline, const Scores& subject);

/// Completes a report that has all that was known before the scoring.
Evidence assemble(Report report, const WindowPlan& plan, const Scores& baseline, const Scores& subject);

/// What to tell the user of a finished evaluation.
std::vector<std::string> notices_of(const Evidence& evidence);

EvaluateResult result_of(const Report& report);

}  // namespace lockstep
