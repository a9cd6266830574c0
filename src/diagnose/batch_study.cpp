#include <cmath>

#include "config/config.hpp"
#include "core/names.hpp"
#include "core/text.hpp"
#include "data/encoding.hpp"
#include "diagnose/instruments.hpp"
#include "engine/batches.hpp"
#include "engine/runner.hpp"
#include "lowering/backend_choice.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep::diagnose {
namespace {

using Ids = std::vector<std::int32_t>;

/// The logits of the first prompt, when all are padded to the last one's length and run together.
Array logits_of(const std::vector<Ids>& prompts, const ModelSource& source, const ExecutionOptions& execution,
                Runner& runner) {
  WindowPlan plan{.rules = {.seq_len = std::ssize(prompts.back()), .stride = std::ssize(prompts.back())}};
  for (const Ids& ids : prompts) add_document(plan, ids);
  const ModelRun model{source, execution.dtype};
  runner.fit(plan, {model});
  Array last;
  Model loaded = runner.load(model, Tap{0, [&](TappedOperator tapped) { last = std::move(tapped.output); }});
  score_batch(plan, {all_windows(plan), plan.rules.width()}, std::bind_front(&Model::score, &loaded));
  if (last.shape.empty() || last.size() != plan.rules.seq_len * last.shape.back())
    throw bad_input("The last operator of {} does not give its logits.", source.id);
  return last;
}

Json compare_logits(const Array& alone, const Array& beside, const Ids& prompt) {
  const std::int64_t vocabulary = alone.shape.back();
  double largest = 0;
  std::int64_t differing = 0;
  std::int64_t changed = 0;
  Json first_change;
  for (std::int64_t t = 0; t < std::ssize(prompt); ++t) {
    std::int64_t top_alone = t * vocabulary;
    std::int64_t top_beside = top_alone;
    for (std::int64_t i = t * vocabulary; i < (t + 1) * vocabulary; ++i) {
      if (alone[i] > alone[top_alone]) top_alone = i;
      if (beside[i] > beside[top_beside]) top_beside = i;
      if (alone[i] == beside[i]) continue;
      if (!std::isfinite(alone[i] - beside[i]))
        throw run_failed("A logit is not finite in {}.", alone.type->name);
      ++differing;
      largest = std::max(largest, std::abs(alone[i] - beside[i]));
    }
    if (top_alone != top_beside && changed++ == 0)
      first_change = fmt::format("at {}: id {} to {}", t, top_alone % vocabulary, top_beside % vocabulary);
  }
  return {{"max_logit_difference", largest},
          {"share_differing", static_cast<double>(differing) / static_cast<double>(alone.size())},
          {"changed_top_tokens", changed},
          {"first_change", first_change}};
}

}  // namespace

Diagnosis study_batch(const BatchStudyOptions& options, const Observer& observer) {
  const int threads = resolve_threads(options.execution);
  const ModelSource source = open_model(options.model,
                                        {.tokenizer = options.tokenizer,
                                         .allow_network = options.execution.allow_network,
                                         .threads = threads,
                                         .adapter_base = options.execution.adapter_base,
                                         .activations = options.execution.activations},
                                        observer);
  const Tokenizer tokenizer(source.read_tokenizer());
  const auto encode = [&](const std::string& text) {
    if (find_invalid_utf8(text) != std::string::npos) throw bad_input("A prompt must be UTF-8.");
    Ids ids = tokenizer.encode(text);
    if (const auto bos = tokenizer.bos()) ids.insert(ids.begin(), *bos);
    return ids;
  };
  const Ids prompt = encode(options.prompt);
  const Ids longer = encode(options.longer);
  if (prompt.size() < 2 || longer.size() <= prompt.size())
    throw bad_input("--prompt needs 2 tokens or more, and --longer more than it. They have {} and {}.",
                    prompt.size(), longer.size());

  Diagnosis diagnosis;
  Table table{"results", fmt::format("A prompt of {} alone, and padded beside one of {}",
                                     counted(std::ssize(prompt), "token"), longer.size())};
  ExecutionOptions execution = options.execution;
  execution.batch_size = 2;
  std::optional<std::string> no_exact;  // Known from the first run on.
  for (const auto& [numerics, dtype] : {std::pair(Numerics::native, Dtype::float64),
                                        {Numerics::native, Dtype::float32},
                                        {Numerics::native, Dtype::float16},
                                        {Numerics::native, Dtype::bfloat16},
                                        {Numerics::exact, Dtype::float32}}) {
    execution.numerics = numerics;
    execution.dtype = dtype;
    const bool lacking = numerics == Numerics::exact ? no_exact.has_value()
                                                     : execution.device == "mps" && dtype == Dtype::float64;
    if (lacking) continue;
    Runner runner(execution, threads, 0, observer);
    execution.device = runner.device().name();
    no_exact = exact_obstacle(runner.device());
    if (execution.device == "mps" && dtype == Dtype::float64) continue;
    const Array alone = logits_of({prompt}, source, execution, runner);
    Json row = {{"numerics", name_of(numerics)}, {"dtype", name_of(dtype)}};
    row.update(compare_logits(alone, logits_of({prompt, longer}, source, execution, runner), prompt));
    if (numerics == Numerics::exact) diagnosis.passed = row["max_logit_difference"] == 0;
    table.rows.push_back(row);
  }
  if (no_exact)
    diagnosis.notices.push_back(execution.device == "mps" ? "MPS has neither float64 nor exact numerics."
                                                          : *no_exact);
  diagnosis.facts["device"] = execution.device;
  diagnosis.tables = {table};
  diagnosis.summary = diagnosis.passed
                          ? fmt::format("{} on {}. A difference of 0 means that the batch changed no logit.",
                                        options.model, execution.device)
                          : "FAIL: the batch changed an exact logit.";
  return diagnosis;
}

}  // namespace lockstep::diagnose
