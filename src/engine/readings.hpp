#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "data/corpus.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep {

/// A reviewer's tokenizer, and the ids that it gives their corpus. Either may be absent.
struct CorpusReading {
  std::optional<Tokenizer> tokenizer;
  std::vector<std::int32_t> tokens;
};

/// Release 0.1 dropped a CR at a line end inside a row, read tokenizer.json alone, and had the system's
/// Unicode tables. A stored report may rest on that, so `verify` reads its inputs in both ways.
struct CorpusReadings {
  CorpusReading current;
  std::optional<CorpusReading> earlier;  ///< Only where it may differ.
};

/// Text needs a tokenizer. The corpus is read once, so it may be a pipe.
CorpusReadings read_both_ways(std::optional<Corpus>& corpus, const std::optional<SavedTokenizer>& saved,
                              int threads);

}  // namespace lockstep
