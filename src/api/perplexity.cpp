#include "lockstep/perplexity.hpp"

#include "api/protocols.hpp"
#include "api/runner.hpp"
#include "core/error.hpp"
#include "model/torch_errors.hpp"
#include "statistics/bootstrap.hpp"
#include "statistics/statistics.hpp"

namespace lockstep {
namespace {

/// A TorchScript file may have one shape baked in, so only a built-in model has its batches cut to size.
std::vector<WindowBatch> batches_for(const ModelSource& model, const WindowPlan& plan,
                                     std::int64_t batch_size, const Observer& observer) {
  if (model.blueprint) return fitted_batches(plan, batch_size);
  std::int64_t tokens = 0;
  for (const Window& window : plan.windows) tokens += window.length;
  const std::int64_t positions = std::ssize(plan.windows) * plan.rules.seq_len;
  if (2 * tokens < positions) {
    observer.note(
        fmt::format("A TorchScript file is given one shape only, so {}% of the work is on padding. A lower "
                    "--seq-len cuts that.",
                    100 * (positions - tokens) / positions));
  }
  return uniform_batches(plan, batch_size);
}

PerplexityResult run(const PerplexityOptions& options, const Observer& observer) {
  const Config config = resolve_config(options, observer);
  Runner runner(options.execution, config.threads, config.seed, observer);
  Inputs inputs =
      open_inputs({options.model}, config, options.data.tokenizer, options.execution.allow_network, observer);
  const bool has_length = options.seq_len || options.preset;
  const ProtocolPlan planned = plan_protocol(
      options, has_length ? std::optional(config.seq_len) : std::nullopt, inputs, config.threads, observer);
  const WindowPlan& plan = planned.plan;

  const ModelRun model{inputs.models.front(), options.execution.dtype};
  runner.fit(plan, {model});
  const std::vector<WindowBatch> batches = batches_for(model.source, plan, runner.batch_size(), observer);
  const Scores scores = runner.score(model, plan, batches, "model", options.model).scores;

  const std::vector<std::int64_t> counts = plan.token_counts();
  const SetScores set = summarise(scores.losses, counts, options.model);
  PerplexityResult result{.perplexity = set.perplexity,
                          .mean_loss = weighted_mean(set.logloss, counts),
                          .standard_error = window_standard_error(set, counts),
                          .token_standard_error = token_standard_error(scores.losses, set.perplexity),
                          .losses_digest = losses_digest(scores),
                          .weights_digest = model.source.weights_digest,
                          .scored_tokens = std::ssize(scores.losses),
                          .corpus_tokens = planned.size.tokens,
                          .windows = std::ssize(plan.windows),
                          .seq_len = planned.seq_len,
                          .stride = planned.stride,
                          .start_token = planned.start_token,
                          .device = runner.device().name(),
                          .batch_size = runner.batch_size(),
                          .determinism = runner.determinism().level};
  if (planned.size.bytes > 0)
    result.text = text_measures(result.mean_loss, result.scored_tokens, planned.size);
  return result;
}

}  // namespace

PerplexityResult measure_perplexity(const PerplexityOptions& options, const Observer& observer) {
  PerplexityResult result;
  translate_errors([&] { result = run(options, observer); });
  return result;
}

}  // namespace lockstep
