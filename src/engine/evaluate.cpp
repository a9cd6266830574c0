#include "lockstep/evaluate.hpp"

#include <nlohmann/json.hpp>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "engine/inputs.hpp"
#include "engine/score.hpp"
#include "engine/stored_baseline.hpp"
#include "evidence/plan_table.hpp"
#include "model/torch_errors.hpp"
#include "pages/evaluation.hpp"
#include "report/conditions.hpp"
#include "report/format.hpp"
#include "report/tokens.hpp"
#include "report/write.hpp"
#include "statistics/statistics.hpp"

namespace lockstep {
namespace {

std::int64_t scored_tokens(const WindowSet& set) {
  return std::reduce(set.token_counts.begin(), set.token_counts.end());
}

void record_plan(const WindowPlan& plan, DatasetRecord& dataset) {
  dataset.seq_len = plan.rules.seq_len;
  dataset.bos = plan.rules.bos;
  for (size_t w = 0; w < plan.windows.size(); ++w) {
    WindowSet& set = w < plan.preview_count ? dataset.preview : dataset.final;
    set.offsets.push_back(plan.windows[w].offset);
    set.token_counts.push_back(plan.windows[w].scored());
  }
  dataset.overlap_fraction = overlap_fraction(plan);
  dataset.repeated_windows = repeated_windows(plan);
  dataset.windows_digest = plan_digest(plan);
}

/// Of the tokens in the plan's windows, and no others.
Spellings spellings_of(const WindowPlan& plan, const Tokenizer& tokenizer) {
  std::vector<std::int32_t> ids;
  for (size_t w = 0; w < plan.windows.size(); ++w) std::ranges::copy(plan.tokens(w), std::back_inserter(ids));
  return tokenizer.spellings(ids);
}

EvaluateResult result_of(const Report& report) {
  const auto model = [](const ModelRecord& record) {
    return ModelResult{record.preview.perplexity, record.final.perplexity, record.losses_digest};
  };
  return {.baseline = model(report.baseline),
          .subject = model(report.subject),
          .ratio = report.comparison.ratio,
          .ratio_low = report.comparison.ratio_low,
          .ratio_high = report.comparison.ratio_high,
          .confidence = 1 - report.policy.alpha,
          .max_ratio = report.policy.max_ratio,
          .passed = gate_passed(report),
          .preview_windows = std::ssize(report.dataset.preview.offsets),
          .final_windows = std::ssize(report.dataset.final.offsets),
          .seq_len = report.dataset.seq_len,
          .scored_tokens = scored_tokens(report.dataset.preview) + scored_tokens(report.dataset.final),
          .device = report.context.device,
          .determinism = report.determinism.level};
}

/// One evaluation, as its stages in order. All that can be refused without loading a model is refused
/// before any window is scored.
class Evaluation {
 public:
  Evaluation(const EvaluateOptions& options, const Job& job)
      : options_(options),
        job_(job),
        observer_(job.observer),
        config_(resolve_config(options, observer_)),
        runner_(options.execution, config_.threads, config_.seed, job.local_observer,
                job.team.launch().local_rank) {}

  EvaluateResult run() {
    Team& team = job_.team;
    plan();
    runner_.fit(plan_, {baseline(), subject()});
    describe_run();
    // A folder that cannot be written shows now, not after hours of scoring.
    if (team.leads()) require_writable(options_.report_out);
    std::optional<Scores> stored;
    if (team.leads() && options_.baseline_report) stored = reuse_baseline(*options_.baseline_report);

    const Outcome outcome = score(work(), runner_, job_);
    if (!team.leads()) return {.passed = team.broadcast("verdict", {}) == "passed", .rank = team.rank()};

    if (!stored && outcome.scores.size() == 1)
      observer_.note("The baseline and the subject are the same model, so it was scored once.");
    EvaluateResult result = finish(outcome, stored ? *stored : outcome.scores.front());
    outcome.discard_journal();
    after_the_report([&] { write_timings(result, outcome); });
    after_the_report([&] { team.broadcast("verdict", result.passed ? "passed" : "failed"); });
    return result;
  }

 private:
  ModelRun baseline() const { return {models_.front(), options_.execution.dtype}; }
  ModelRun subject() const {
    return {models_.back(), options_.subject_dtype.value_or(options_.execution.dtype)};
  }

  void plan() {
    Inputs inputs = open_inputs({options_.baseline, options_.subject}, config_, options_.data.tokenizer,
                                options_.execution.allow_network, job_.local_observer);
    models_ = std::move(inputs.models);
    models_.back() = with_rounding(models_.back(), options_.subject_round, config_.seed);
    runner_.timings().mark("open_models");

    Corpus& corpus = inputs.corpus;
    plan_ =
        plan_windows(without_start(tokenize_corpus(corpus, inputs.tokenizer, config_.threads), inputs.bos()),
                     {config_.seq_len, config_.preview_n, config_.final_n,
                      static_cast<std::uint64_t>(config_.seed), inputs.bos()},
                     corpus.name);

    DatasetRecord& dataset = report_.dataset;
    dataset = {.provider = corpus.provider,
               .split = corpus.split,
               .tokens = std::ssize(plan_.stream),
               .tokenizer_digest = inputs.tokenizer ? inputs.tokenizer->digest() : no_tokenizer_digest()};
    record_plan(plan_, dataset);
    if (inputs.tokenizer) spellings_ = spellings_of(plan_, *inputs.tokenizer);
    if (dataset.final.offsets.size() == 1) {
      if (config_.max_ratio)
        throw bad_input("One final window gives no interval for --max-ratio to judge. Raise --final-n.");
      observer_.note("One final window gives no interval, so the ratio's is shown as a point.");
    }
    if (dataset.repeated_windows > 0) {
      observer_.note(fmt::format("The corpus repeats itself in {}, so the interval may be too narrow.",
                                 counted(dataset.repeated_windows, "window")));
    }
    runner_.timings().mark("plan");
  }

  /// Fills in all of the report that does not depend on the losses.
  void describe_run() {
    const bool same_dtype = subject().dtype == baseline().dtype;
    report_.version = LOCKSTEP_VERSION;
    report_.profile = options_.profile;
    report_.seed = config_.seed;
    report_.baseline = describe_model(baseline().source, std::nullopt);
    report_.subject = describe_model(subject().source, same_dtype ? std::nullopt : options_.subject_dtype);
    report_.policy = {config_.alpha, config_.replicates, config_.max_ratio};
    report_.context = runner_.context();
    report_.determinism = runner_.determinism();
  }

  Scores reuse_baseline(const fs::path& path) {
    StoredBaseline stored = read_stored_baseline(path, report_, plan_);
    report_.baseline.reused_from = stored.device;
    observer_.note(fmt::format("The baseline's losses are those of {}, which were computed on {}.",
                               path.string(), stored.device));
    runner_.timings().mark("reuse_baseline");
    return std::move(stored.scores);
  }

  Work work() const {
    Work work{.plan = plan_,
              .conditions = work_conditions(report_),
              .agreed = {{"--baseline-report", options_.baseline_report ? "given" : "not given"}},
              .journal_folder = options_.out / "journal"};
    if (!options_.baseline_report) work.models.push_back(entrant(baseline(), "baseline"));
    // The subject is scored even if it is the stored model, or the report would say nothing of this device.
    if (options_.baseline_report || report_.baseline.weights_digest != report_.subject.weights_digest) {
      work.models.push_back(entrant(subject(), "subject"));
    }
    return work;
  }

  EvaluateResult finish(const Outcome& outcome, const Scores& first) {
    std::vector<Proof> repeats;
    std::vector<RankRecord>& earlier = report_.context.resumed_from;
    for (const Scores& scores : outcome.scores) {
      std::ranges::copy(scores.proofs, std::back_inserter(repeats));
      for (const RankRecord& process : scores.resumed_from) {
        if (std::ranges::none_of(earlier, std::bind_front(are_alike, process))) earlier.push_back(process);
      }
    }
    report_.determinism = runner_.determinism(repeats);
    if (outcome.ranks.size() > 1) report_.context.ranks = outcome.ranks;

    Columns columns;
    for (const Role& role : kRoles) {
      const Scores& scores = role.record == &Report::baseline ? first : outcome.scores.back();
      ModelRecord& record = report_.*role.record;
      record.adaptations = scores.adaptations;
      record_losses(columns[role.losses] = scores.columns.at(kLoss), report_.dataset,
                    fmt::format("the {} ({})", role.name, record.id), record);
    }
    report_.comparison = compare(report_.baseline.final, report_.subject.final,
                                 report_.dataset.final.token_counts, report_.policy, config_.seed);

    EvaluateResult result = result_of(report_);
    TokenTable table = table_of_plan(plan_, columns);
    table.spellings = std::move(spellings_);
    result.report = write_report(options_.report_out, report_, table, pages::evaluation_page(report_, table));
    result.page = options_.report_out / kPageFileName;
    runner_.timings().mark("report");
    return result;
  }

  /// The earlier report and the journal are gone by then, so a failure no longer fails the run.
  void after_the_report(const std::function<void()>& step) const {
    try {
      translate_errors(step);
    } catch (const Error& error) {
      observer_.note(fmt::format("The report is whole, but a step after it failed: {}", error.what()));
    }
  }

  void write_timings(const EvaluateResult& result, const Outcome& outcome) {
    runner_.timings().write(options_.out / "timings.json",
                            {{"scored_tokens", result.scored_tokens},
                             {"windows_by_rank", outcome.windows_by_rank},
                             {"peak_device_bytes", peak_memory(runner_.device())}});
  }

  const EvaluateOptions& options_;
  const Job& job_;
  const Observer& observer_;
  Config config_;
  Runner runner_;
  std::vector<ModelSource> models_;  ///< The baseline and the subject.
  WindowPlan plan_;
  Spellings spellings_;
  Report report_;
};

}  // namespace

EvaluateResult evaluate(const EvaluateOptions& options, const Observer& observer) {
  EvaluateResult result;
  run_job(options.join_ranks, options.rank_timeout, observer,
          [&](const Job& job) { result = Evaluation(options, job).run(); });
  return result;
}

}  // namespace lockstep
