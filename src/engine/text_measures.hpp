#pragma once

#include <cstdint>
#include <string_view>

#include "lockstep/perplexity.hpp"

namespace lockstep {

/// Counts the pieces that runs of white space cut a text into, an empty one at either end included. This is
/// lm-evaluation-harness's count, with Python's white space.
class WordCounter {
 public:
  /// More of the text, as valid UTF-8.
  void add(std::string_view text);
  std::int64_t words() const { return words_; }

 private:
  std::int64_t words_ = 1;
  bool after_space_ = false;
};

/// The length of a corpus in each of its units.
struct CorpusSize {
  std::int64_t tokens = 0;
  std::int64_t bytes = 0;
  std::int64_t words = 0;
};

/// Spreads the corpus's loss, taken as `mean_loss` for each of its tokens, over its bytes and its words.
TextMeasures text_measures(double mean_loss, std::int64_t scored_tokens, const CorpusSize& size);

}  // namespace lockstep
