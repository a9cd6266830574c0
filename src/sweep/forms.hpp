#pragma once

#include <string>
#include <vector>

#include "lockstep/sweep.hpp"
#include "pages/html.hpp"

/// The words and figures that a sweep's forms have in common. Nothing here is escaped.
namespace lockstep {

/// "FAIL: 2 of 3 subjects passed the gates.", or that there were none.
std::string sweep_verdict(const SweepResult& result);

/// The head, and then a row for each subject.
std::vector<std::vector<std::string>> sweep_cells(const SweepResult& result);

/// "Against gpt2 (548.1 MB, perplexity 29.94), on ...".
std::string sweep_setting(const SweepResult& result);

/// Whether the data tell two neighbours apart, in a sentence.
std::string neighbours_text(const SweepResult& result, const Neighbours& pair);

/// Each subject's notices, with its name.
std::vector<std::string> sweep_notices(const SweepResult& result);

/// `preface` follows the verdict.
std::string sweep_page(const SweepResult& result, const pages::Html& preface = {});

}  // namespace lockstep
