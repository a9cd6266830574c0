#include "engine/inputs.hpp"

#include "core/error.hpp"
#include "core/json.hpp"
#include "tokenizer/encoder.hpp"

namespace lockstep {
namespace {

Tokenizer shared_tokenizer(const std::vector<ModelSource>& models) {
  const ModelSource& first = models.front();
  Tokenizer tokenizer(first.read_tokenizer());
  for (const ModelSource& other : models) {
    if (other.tokenizer != first.tokenizer &&
        Tokenizer(other.read_tokenizer()).digest() != tokenizer.digest()) {
      throw bad_input(
          "{} and {} have different tokenizers, so their windows cannot be paired. Evaluate each on its own.",
          first.id, other.id);
    }
  }
  return tokenizer;
}

}  // namespace

Inputs open_inputs(const std::vector<std::string>& models, const Config& config, const fs::path& tokenizer,
                   bool allow_network, const Observer& observer) {
  // The user's corpus decides whether a tokenizer is needed. WikiText is text, and can wait for the models.
  std::optional<Corpus> corpus;
  if (!config.corpus.empty())
    corpus.emplace(CorpusOptions{config.corpus, config.text_field, allow_network}, observer);

  const SourceOptions options{.tokenizer = tokenizer,
                              .allow_network = allow_network,
                              .threads = config.threads,
                              .needs_tokenizer = !(corpus && corpus->holds_ids()) || !tokenizer.empty()};
  std::vector<ModelSource> sources;
  for (const std::string& id : models) {
    const bool is_open = !sources.empty() && sources.back().id == id;
    sources.push_back(is_open ? sources.back() : open_model(id, options, observer));
  }
  std::optional<Tokenizer> shared;
  if (options.needs_tokenizer) shared = shared_tokenizer(sources);
  return {std::move(sources),
          corpus ? std::move(*corpus) : fetch_wikitext2(config.split, allow_network, observer), shared};
}

std::vector<std::int32_t> tokenize_corpus(Corpus& corpus, const std::optional<Tokenizer>& tokenizer,
                                          int threads) {
  if (corpus.holds_ids()) return corpus.read_ids();
  Encoder encoder(tokenizer.value(), threads);
  corpus.read_text(Corpus::Join::documents, [&](std::string_view text) { encoder.add(text); });
  return std::move(encoder).finish();
}

std::vector<std::int32_t> without_start(std::vector<std::int32_t> ids, std::optional<std::int32_t> start) {
  if (!ids.empty() && ids.front() == start) ids.erase(ids.begin());
  return ids;
}

}  // namespace lockstep
