#include "engine/inputs.hpp"

#include <algorithm>
#include <list>

#include "core/error.hpp"
#include "core/json.hpp"
#include "report/verdict.hpp"
#include "tokenizer/encoder.hpp"

namespace lockstep {
namespace {

Error unpaired(const std::string& first, const std::string& other, std::string_view reason) {
  return bad_input(
      "{} and {} have different tokenizers: {}. If they are one model in two forms, pass the --tokenizer "
      "that both are to use. Otherwise evaluate each on its own.",
      first, other, reason);
}

/// Losses need only the corpus's ids to agree, which tokenize_corpus() checks. A KL runs over every id.
void open_tokenizers(Inputs& inputs, bool for_kl) {
  const ModelSource& first = inputs.models.front();
  const Tokenizer& tokenizer = inputs.tokenizer.emplace(first.read_tokenizer());
  for (const ModelSource& model : inputs.models) {
    if (model.tokenizer == first.tokenizer) continue;
    const Tokenizer other(model.read_tokenizer());
    const auto is_known = [&](const auto& variant) { return variant.second.digest() == other.digest(); };
    if (other.digest() == tokenizer.digest() || std::ranges::any_of(inputs.variants, is_known)) continue;
    if (other.bos() != tokenizer.bos())
      throw unpaired(first.id, model.id, "they do not put the same BOS before a text");
    if (const auto id = for_kl ? tokenizer.first_conflict(other) : std::nullopt)
      throw unpaired(first.id, model.id,
                     fmt::format("the id {} is another token in each, so no KL can be taken", *id));
    inputs.variants.emplace(model.id, other);
  }
}

/// The corpus may be a pipe, so all tokenizers take it in one reading.
std::vector<std::vector<std::int32_t>> encode_corpus(Corpus& corpus, const std::vector<Tokenizer>& tokenizers,
                                                     int threads) {
  std::list<Encoder> encoders;
  for (const Tokenizer& tokenizer : tokenizers) encoders.emplace_back(tokenizer, threads);
  corpus.read_text(Corpus::Join::documents, [&](std::string_view text) {
    for (Encoder& encoder : encoders) encoder.add(text);
  });
  std::vector<std::vector<std::int32_t>> ids;
  ids.reserve(encoders.size());
  for (Encoder& encoder : encoders) ids.push_back(std::move(encoder).finish());
  return ids;
}

}  // namespace

std::string activations_of(const ModelSource& source) {
  if (!source.activations) return "";
  return source.activations->mode == Activations::emulate ? kEmulated : kIgnored;
}

Inputs open_inputs(const std::vector<std::string>& models, const Config& config, const fs::path& tokenizer,
                   const ExecutionOptions& execution, const Observer& observer) {
  const bool allow_network = execution.allow_network;
  // The user's corpus decides whether a tokenizer is needed. WikiText is text, and can wait for the models.
  std::optional<Corpus> corpus;
  if (!config.corpus.empty())
    corpus.emplace(CorpusOptions{config.corpus, config.text_field, allow_network}, observer);

  const SourceOptions options{.tokenizer = tokenizer,
                              .allow_network = allow_network,
                              .threads = config.threads,
                              .needs_tokenizer = !(corpus && corpus->holds_ids()) || !tokenizer.empty(),
                              .adapter_base = execution.adapter_base,
                              .activations = execution.activations};
  std::vector<ModelSource> sources;
  for (const std::string& id : models) {
    const bool is_open = !sources.empty() && sources.back().id == id;
    sources.push_back(is_open ? sources.back() : open_model(id, options, observer));
    if (!is_open && sources.back().activations)
      observer.note(activations_caveat(id, activations_of(sources.back())));
  }
  Inputs inputs{std::move(sources),
                corpus ? std::move(*corpus) : fetch_wikitext2(config.split, allow_network, observer)};
  if (options.needs_tokenizer) open_tokenizers(inputs, config.kl);
  return inputs;
}

std::vector<std::int32_t> tokenize_corpus(Corpus& corpus, const std::optional<Tokenizer>& tokenizer,
                                          int threads) {
  if (corpus.holds_ids()) return corpus.read_ids();
  return std::move(encode_corpus(corpus, {tokenizer.value()}, threads).front());
}

std::vector<std::int32_t> tokenize_corpus(Inputs& inputs, int threads) {
  if (inputs.variants.empty()) return tokenize_corpus(inputs.corpus, inputs.tokenizer, threads);
  std::vector<Tokenizer> tokenizers = {inputs.tokenizer.value()};
  for (const auto& [id, tokenizer] : inputs.variants) tokenizers.push_back(tokenizer);
  std::vector<std::vector<std::int32_t>> ids = encode_corpus(inputs.corpus, tokenizers, threads);
  auto own = ids.begin();
  for (const auto& [id, tokenizer] : inputs.variants) {
    if (*++own == ids.front()) continue;
    const auto place = std::ranges::mismatch(*own, ids.front()).in1 - own->begin();
    throw unpaired(inputs.models.front().id, id,
                   fmt::format("they give {} other ids from its token {} on", inputs.corpus.name, place));
  }
  return std::move(ids.front());
}

std::vector<std::int32_t> without_start(std::vector<std::int32_t> ids, std::optional<std::int32_t> start) {
  if (!ids.empty() && ids.front() == start) ids.erase(ids.begin());
  return ids;
}

}  // namespace lockstep
