#include "engine/readings.hpp"

#include "data/encoding.hpp"
#include "tokenizer/character_classes.hpp"
#include "tokenizer/encoder.hpp"

namespace lockstep {

CorpusReadings read_both_ways(std::optional<Corpus>& corpus, const std::optional<SavedTokenizer>& saved,
                              int threads) {
  CorpusReadings readings;
  CorpusReading earlier;
  if (saved) readings.current.tokenizer.emplace(*saved);
  // That release read no other form of a vocabulary.
  if (saved && saved->decides_bos) earlier.tokenizer.emplace(*saved, TokenizerReading::first_release);
  bool differs =
      earlier.tokenizer && earlier.tokenizer->digest() != readings.current.tokenizer.value().digest();

  if (corpus && corpus->holds_ids()) {
    readings.current.tokens = corpus->read_ids();
    if (differs) earlier.tokens = readings.current.tokens;
  } else if (corpus) {
    // One encoder serves both, up to the first text that they could cut differently.
    Encoder encoder(readings.current.tokenizer.value(), threads);
    std::optional<Encoder> fork;
    corpus->read_text(Corpus::Join::documents, [&](std::string_view text) {
      if (earlier.tokenizer && !fork &&
          (differs || text.find('\r') != std::string_view::npos || tokenizer::has_recent_character(text)))
        fork.emplace(encoder.fork(*earlier.tokenizer));
      encoder.add(text);
      if (!fork) return;
      std::string as_it_was(text);
      drop_carriage_returns(as_it_was);
      fork->add(as_it_was);
    });
    readings.current.tokens = std::move(encoder).finish();
    if (fork) earlier.tokens = std::move(*fork).finish();
    differs = fork.has_value();
  }
  if (differs) readings.earlier = std::move(earlier);
  return readings;
}

}  // namespace lockstep
