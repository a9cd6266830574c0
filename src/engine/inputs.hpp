#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "data/corpus.hpp"
#include "model/source.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep {

/// What a command scores: the models, the corpus, and the tokenizer that they share.
struct Inputs {
  std::vector<ModelSource> models;
  Corpus corpus;
  /// Token ids need none, so with them it is there only if --tokenizer names one.
  std::optional<Tokenizer> tokenizer;
  /// Those of later models that differ from it, by the model's id.
  std::map<std::string, Tokenizer> variants;

  /// The token that the tokenizer puts before a text, if any.
  std::optional<std::int32_t> bos() const { return tokenizer ? tokenizer->bos() : std::nullopt; }
};

/// As a report has it: what is done with the activations that a model quantizes, or empty.
std::string activations_of(const ModelSource& source);

/// Opens the corpus and the models, in the order given. Refuses models whose tokenizers could be no pair on
/// any corpus.
Inputs open_inputs(const std::vector<std::string>& models, const Config& config, const fs::path& tokenizer,
                   const ExecutionOptions& execution, const Observer& observer);

/// Reads the corpus as the one stream that `evaluate` cuts. Text needs a tokenizer.
std::vector<std::int32_t> tokenize_corpus(Corpus& corpus, const std::optional<Tokenizer>& tokenizer,
                                          int threads);

/// The same, which also refuses a model whose tokenizer gives that corpus other ids.
std::vector<std::int32_t> tokenize_corpus(Inputs& inputs, int threads);

/// Ids without the `start` token that they may begin with, so that a plan does not double it.
std::vector<std::int32_t> without_start(std::vector<std::int32_t> ids, std::optional<std::int32_t> start);

}  // namespace lockstep
