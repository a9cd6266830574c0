// Each model is one pass over the windows. Rank 0 reads the journal and tells the others which windows it
// lacks. All ranks, of which there may be one, then claim batches of those from a shared counter, and rank 0
// journals every result and puts it in window order. No value is ever summed across batches, so neither a
// kill nor the number of ranks can change a bit.
//
// Claims count in batches of the smallest rank's size. Native ranks all have that size, and their journal
// lacks only whole batches, so they run the batches of an unbroken run. Exact ranks may differ, and a slow
// one then holds the others up by no more than its own batch.

#include "engine/score.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "core/escape.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "engine/tally.hpp"
#include "model/torch_errors.hpp"
#include "report/conditions.hpp"
#include "report/read.hpp"
#include "report/write.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t kLongestRankTimeout = 86400;

template <typename Message>
Message received(std::optional<Message> message) {
  if (!message) throw run_failed("A message from another rank is garbled.");
  return std::move(*message);
}

/// Confirms that all ranks are set to the same work, and returns them on rank 0.
std::vector<RankRecord> call_roster(const Work& work, const Runner& runner, const Job& job) {
  const RunContext context = runner.context();
  const RankRecord own{context.device, runner.determinism().threads, context.batch_size, context.platform};
  if (job.team.size() == 1) return {own};

  Properties shared = work.agreed;
  shared["lockstep.version"] = LOCKSTEP_VERSION;  // The messages between ranks may change with it.
  shared.insert(work.conditions.begin(), work.conditions.end());
  const std::vector<std::string> works = job.team.gather("work", format_conditions(shared));
  for (size_t rank = 1; rank < works.size(); ++rank) {
    const std::string found = differences(parse_conditions(works[rank], "A rank's message"), shared);
    if (found.empty()) continue;
    throw bad_input(
        "Rank {} is set to other work than rank 0:{}\nGive every rank the same models, corpus and flags.{}",
        rank, found, runner.is_exact() ? "" : " Only with --numerics exact may their devices differ.");
  }

  std::vector<RankRecord> ranks;
  std::vector<std::string> devices;
  for (const std::string& message : job.team.gather("rank", format_json(rank_json(own)))) {
    ranks.push_back(parse_rank(parse_json(message, "A rank's message")));
    devices.push_back(printable(ranks.back().device));
  }
  job.observer.note(
      fmt::format("{} ranks hold the same weights and plan: {}.", job.team.size(), fmt::join(devices, ", ")));
  return ranks;
}

class Scoring {
 public:
  Scoring(const Work& work, Runner& runner, const Job& job)
      : work_(work), plan_(work.plan), runner_(runner), team_(job.team), observer_(job.observer) {
    outcome_.ranks = call_roster(work, runner, job);
    outcome_.windows_by_rank.resize(outcome_.ranks.size());
    std::int64_t smallest = runner.batch_size();
    for (const RankRecord& rank : outcome_.ranks) smallest = std::min(smallest, rank.batch_size);
    claim_size_ = std::stoll(team_.broadcast("batch_size", std::to_string(smallest)));
    if (team_.leads() && work.journal_folder) {
      journalling([&] {
        outcome_.journal = std::make_unique<Journal>(*work.journal_folder, work.conditions, observer_);
      });
    }
  }

  Outcome run() && {
    for (const Entrant& entrant : work_.models) {
      Model model = runner_.load(entrant.run);
      runner_.timings().mark("load_" + entrant.role);
      Pass pass{entrant, Tally(plan_, entrant.name), {.adaptations = model.adaptations()}};
      pass.score = [&](const WindowBatch& batch) {
        return score_batch(plan_, batch, std::bind_front(&Model::score, &model));
      };
      share(pass, told(pass.key("pending"), resume(pass)));
      runner_.timings().mark("score_" + entrant.role);
      prove_repeat(pass);
      runner_.timings().mark("repeat_" + entrant.role);
      pass.scores.columns = pass.tally.take();
      outcome_.scores.push_back(std::move(pass.scores));
    }
    return std::move(outcome_);
  }

 private:
  /// One model, on this rank.
  struct Pass {
    std::string key(std::string_view topic) const { return fmt::format("{}/{}", entrant.role, topic); }
    /// Results are numbered as they are finished, so that a slow rank's does not hide the later ones.
    std::string result_key(size_t number) const { return key(fmt::format("result/{}", number)); }

    const Entrant& entrant;
    Tally tally;
    Scores scores;
    std::function<ScoredBatch(const WindowBatch&)> score;
    Progress progress;
    size_t results = 0;  ///< Taken from other ranks.
  };

  std::vector<WindowBatch> cut(Windows windows, std::int64_t batch_size) const {
    return cut_batches(plan_, std::move(windows), batch_size, work_.batching);
  }

  /// Rank 0's windows, on every rank.
  Windows told(const std::string& key, const Windows& windows) {
    return values_of<std::uint64_t>(team_.broadcast(key, std::string(bytes_of(windows))));
  }

  void journalling(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (work_.needs_journal) throw;
      outcome_.discard_journal();
      outcome_.journal.reset();
      observer_.note(fmt::format("This run keeps no journal, so it cannot be resumed. {}", error.what()));
    }
  }

  /// Takes in what the journal has, and returns the windows that it lacks.
  Windows resume(Pass& pass) const {
    if (!outcome_.journal) return all_windows(plan_);
    std::vector<RankRecord>& earlier = pass.scores.resumed_from;
    for (const JournalEntry& entry : outcome_.journal->take(pass.entrant.role)) {
      pass.tally.add(entry.batch);
      const RankRecord& process = outcome_.journal->process_of(entry);
      const auto is_alike = [&](const RankRecord& other) { return are_alike(other, process); };
      if (std::ranges::none_of(outcome_.ranks, is_alike) && std::ranges::none_of(earlier, is_alike))
        earlier.push_back(process);
    }
    Windows pending = pass.tally.pending();
    if (const std::int64_t finished = std::ssize(plan_.windows) - std::ssize(pending); finished > 0) {
      observer_.note(fmt::format("Resuming the {}: the journal has {} of its {}.", pass.entrant.role,
                                 with_commas(finished), counted(std::ssize(plan_.windows), "window")));
    }
    return pending;
  }

  /// Returns, on rank 0, once all of `pending` is scored.
  void share(Pass& pass, const Windows& pending) {
    pass.progress = {"Scoring " + pass.entrant.name, "tokens", 0, scored_tokens(plan_, pending)};
    if (!pending.empty()) observer_.progress(pass.progress);
    const std::vector<WindowBatch> claimable = cut(pending, claim_size_);
    const size_t count = runner_.batch_size() / claim_size_;
    for (size_t first = 0; (first = team_.claim(pass.key("claimed"), count)) < claimable.size();) {
      Windows claimed;
      for (size_t i = first; i < std::min(first + count, claimable.size()); ++i)
        std::ranges::copy(claimable[i].windows, std::back_inserter(claimed));
      for (const WindowBatch& batch : cut(claimed, runner_.batch_size())) hand_in(pass, pass.score(batch));
    }
    while (team_.leads() && pass.progress.done < pass.progress.total)
      keep(pass,
           received(decode_entry(team_.await(pass.result_key(pass.results++), "another rank's last batch"))));
  }

  void hand_in(Pass& pass, ScoredBatch batch) {
    JournalEntry entry{pass.entrant.role, static_cast<std::uint64_t>(team_.rank()), std::move(batch)};
    if (!team_.leads())
      return team_.post(pass.result_key(team_.claim(pass.key("results"), 1)), encode_entry(entry));
    keep(pass, std::move(entry));
    for (; const auto message = team_.poll(pass.result_key(pass.results)); ++pass.results)
      keep(pass, received(decode_entry(*message)));
  }

  void keep(Pass& pass, JournalEntry entry) {
    pass.tally.add(entry.batch);
    outcome_.windows_by_rank.at(entry.process) += std::ssize(entry.batch.windows);
    pass.progress.done += scored_tokens(plan_, entry.batch.windows);
    observer_.progress(pass.progress);
    if (outcome_.journal)
      journalling(
          [&] { outcome_.journal->add(entry.key, outcome_.ranks[entry.process], std::move(entry.batch)); });
  }

  /// Every rank scores the first and the last batch again, which also holds the ranks and the journal to each
  /// other.
  void prove_repeat(Pass& pass) {
    const std::vector<WindowBatch> batches = cut(all_windows(plan_), claim_size_);
    ScoredBatch again = pass.score(batches.front());
    if (batches.size() > 1) again.append(pass.score(batches.back()));
    const std::vector<std::string> messages = team_.gather(pass.key("repeat"), encode_batch(again));
    if (!team_.leads()) return;

    Proof proof{.held = true};
    for (size_t rank = 0; rank < messages.size() && proof.held; ++rank) {
      proof = pass.tally.prove_repeat(received(decode_batch(messages[rank])));
      if (team_.size() > 1) proof.detail += proof.held ? " on every rank" : fmt::format(" on rank {}", rank);
    }
    if (!proof.held && outcome_.journal) {
      outcome_.journal->clear();
      observer_.note("The journal is emptied, since its losses do not repeat.");
    }
    proof.name += "_" + pass.entrant.role;
    runner_.require(proof, "off");
    pass.scores.proofs = {proof};
  }

  const Work& work_;
  const WindowPlan& plan_;
  Runner& runner_;
  Team& team_;
  const Observer& observer_;
  std::int64_t claim_size_ = 0;
  Outcome outcome_;
};

}  // namespace

void run_job(bool join_ranks, std::int64_t rank_timeout, const Observer& observer,
             const std::function<void(const Job&)>& body) {
  flag_in("--rank-timeout", rank_timeout, {1, kLongestRankTimeout});
  Team team(join_ranks ? Launch::from_environment() : Launch(), std::chrono::seconds(rank_timeout), observer);
  const Observer with_rank{
      .note = [&](const std::string& note) { observer.note(fmt::format("Rank {}: {}", team.rank(), note)); }};
  try {
    translate_errors([&] { body(team.leads() ? Job{team, observer, observer} : Job{team, {}, with_rank}); });
  } catch (const Error& error) {
    team.fail(error);
    throw;
  }
}

Entrant entrant(const ModelRun& run, const std::string& role) {
  return {run, role, fmt::format("the {} ({})", role, run.source.id)};
}

Outcome score(const Work& work, Runner& runner, const Job& job) { return Scoring(work, runner, job).run(); }

}  // namespace lockstep
