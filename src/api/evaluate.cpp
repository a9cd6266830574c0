#include "lockstep/evaluate.hpp"

#include <nlohmann/json.hpp>

#include "api/assemble.hpp"
#include "api/inputs.hpp"
#include "api/roster.hpp"
#include "api/runner.hpp"
#include "api/shared_scoring.hpp"
#include "api/stored_baseline.hpp"
#include "core/error.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "model/rounding.hpp"
#include "model/torch_errors.hpp"
#include "pages/evaluation.hpp"
#include "report/conditions.hpp"
#include "report/format.hpp"
#include "report/write.hpp"
#include "statistics/statistics.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t kLongestRankTimeout = 86400;

Observer with_rank(const Observer& observer, int rank) {
  return {.note = [=](const std::string& note) { observer.note(fmt::format("Rank {}: {}", rank, note)); }};
}

/// One evaluation, as its stages in order. All that can be refused without loading a model is refused
/// before any window is scored.
class Evaluation {
 public:
  Evaluation(const EvaluateOptions& options, Team& team, const Observer& observer)
      : options_(options),
        team_(team),
        observer_(team.leads() ? observer : Observer()),
        local_observer_(team.leads() ? observer : with_rank(observer, team.rank())),
        config_(resolve_config(options, observer_)),
        runner_(options.execution, config_.threads, config_.seed, local_observer_, team.launch().local_rank) {
  }

  EvaluateResult run() {
    plan();
    runner_.fit(plan_, {baseline(), subject()});
    describe_run();
    const std::vector<RankRecord> ranks =
        call_roster(team_, report_, options_.baseline_report.has_value(), observer_);
    if (team_.size() > 1) report_.context.ranks = ranks;
    // A folder that cannot be written shows now, not after hours of scoring.
    if (team_.leads()) require_writable(options_.report_out);

    SharedScoring scoring(runner_, team_, plan_, ranks, work_conditions(report_), options_.out / "journal",
                          observer_);
    const auto [first, second] = score_both(scoring);
    if (!team_.leads()) return {.passed = team_.broadcast("verdict", {}) == "passed", .rank = team_.rank()};

    report_.context.resumed_from = scoring.resumed_from();
    EvaluateResult result = finish(first, second);
    scoring.finish();
    after_the_report([&] { write_timings(result, scoring); });
    after_the_report([&] { team_.broadcast("verdict", result.passed ? "passed" : "failed"); });
    return result;
  }

 private:
  ModelRun baseline() const { return {models_.front(), options_.execution.dtype}; }
  ModelRun subject() const {
    return {models_.back(), options_.subject_dtype.value_or(options_.execution.dtype)};
  }

  void plan() {
    Inputs inputs = open_inputs({options_.baseline, options_.subject}, config_, options_.data.tokenizer,
                                options_.execution.allow_network, local_observer_);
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

  ScoredModel reuse_baseline(const fs::path& path) {
    StoredBaseline stored = read_stored_baseline(path, report_, plan_);
    report_.baseline.reused_from = stored.device;
    observer_.note(fmt::format("The baseline's losses are those of {}, which were computed on {}.",
                               path.string(), stored.device));
    runner_.timings().mark("reuse_baseline");
    return std::move(stored.scored);
  }

  /// Only one model is in memory at a time.
  std::pair<ScoredModel, ScoredModel> score_both(SharedScoring& scoring) {
    const auto score = [&](const ModelRun& model, const std::string& role) {
      return scoring.score(model, role, name(model.source.id, role));
    };
    // The subject is scored even if it is the stored model, or the report would say nothing of this device.
    if (options_.baseline_report) {
      ScoredModel stored = team_.leads() ? reuse_baseline(*options_.baseline_report) : ScoredModel();
      return {std::move(stored), score(subject(), "subject")};
    }
    const ScoredModel scored = score(baseline(), "baseline");
    const bool identical = report_.baseline.weights_digest == report_.subject.weights_digest;
    if (identical) observer_.note("The baseline and the subject are the same model, so it was scored once.");
    return {scored, identical ? scored : score(subject(), "subject")};
  }

  EvaluateResult finish(const ScoredModel& baseline, const ScoredModel& subject) {
    report_.determinism = runner_.determinism();
    record_scores(baseline, report_.dataset, name(options_.baseline, "baseline"), report_.baseline);
    record_scores(subject, report_.dataset, name(options_.subject, "subject"), report_.subject);
    report_.dataset.match_fraction = match_fraction(baseline.scores, subject.scores);
    report_.comparison = compare(report_.baseline.final, report_.subject.final,
                                 report_.dataset.final.token_counts, report_.policy, config_.seed);

    EvaluateResult result = result_of(report_);
    TokenTable table = token_table(plan_, baseline.scores, subject.scores);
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

  void write_timings(const EvaluateResult& result, const SharedScoring& scoring) {
    runner_.timings().write(options_.out / "timings.json",
                            {{"scored_tokens", result.scored_tokens},
                             {"windows_by_rank", scoring.windows_by_rank()},
                             {"peak_device_bytes", peak_memory(runner_.device())}});
  }

  static std::string name(const std::string& id, const std::string& role) {
    return fmt::format("the {} ({})", role, id);
  }

  const EvaluateOptions& options_;
  Team& team_;
  Observer observer_;        ///< For what all ranks have to say, which only rank 0 does.
  Observer local_observer_;  ///< For what concerns this rank's device and files.
  Config config_;
  Runner runner_;
  std::vector<ModelSource> models_;  ///< The baseline and the subject.
  WindowPlan plan_;
  Spellings spellings_;
  Report report_;
};

}  // namespace

EvaluateResult evaluate(const EvaluateOptions& options, const Observer& observer) {
  flag_in("--rank-timeout", options.rank_timeout, {1, kLongestRankTimeout});
  Team team(options.join_ranks ? Launch::from_environment() : Launch(),
            std::chrono::seconds(options.rank_timeout), observer);
  EvaluateResult result;
  try {
    translate_errors([&] { result = Evaluation(options, team, observer).run(); });
  } catch (const Error& error) {
    team.fail(error);
    throw;
  }
  return result;
}

}  // namespace lockstep
