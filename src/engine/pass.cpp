// Rank 0 reads the journal and tells the others which windows it lacks. All ranks, of which there may be one,
// then claim batches of those from a shared counter, and rank 0 journals every result and puts it in window
// order. No value is ever summed across batches, so neither a kill nor the number of ranks can change a bit.
//
// Claims count in batches of the smallest rank's size. Native ranks all have that size, and their journal
// lacks only whole batches, so they run the batches of an unbroken run. Exact ranks may differ, and a slow
// one then holds the others up by no more than its own batch, or its stretch of them if it streams its model.

#include "engine/pass.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "core/escape.hpp"
#include "core/text.hpp"
#include "report/conditions.hpp"
#include "report/read.hpp"
#include "report/write.hpp"

namespace lockstep {
namespace {

template <typename Message>
Message received(std::optional<Message> message) {
  if (!message) throw run_failed("A message from another rank is garbled.");
  return std::move(*message);
}

/// Results are numbered as they are finished, so that a slow rank's does not hide the later ones.
std::string result_topic(const Pass& pass, size_t number) {
  return fmt::format("{}/result/{}", pass.stage, number);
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
        rank, Lines{found}, runner.is_exact() ? "" : " Only with --numerics exact may their devices differ.");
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

}  // namespace

Passes::Passes(const Work& work, Runner& runner, const Job& job)
    : work_(work), runner_(runner), team_(job.team), observer_(job.observer) {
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

Pass Passes::resume(const Entrant& entrant, std::string stage) {
  Pass pass{entrant, std::move(stage), Tally(work_.plan, entrant.name)};
  std::vector<RankRecord>& earlier = pass.scores.resumed_from;
  for (const JournalEntry& entry :
       outcome_.journal ? outcome_.journal->take(entrant.key) : std::vector<JournalEntry>()) {
    pass.tally.add(entry.batch);
    const RankRecord& process = outcome_.journal->process_of(entry);
    const auto is_alike = std::bind_front(are_alike, process);
    if (std::ranges::none_of(outcome_.ranks, is_alike) && std::ranges::none_of(earlier, is_alike))
      earlier.push_back(process);
  }
  pass.pending = told(pass.stage + "/pending", pass.tally.pending());
  const std::int64_t windows = std::ssize(work_.plan.windows);
  if (const std::int64_t finished = windows - std::ssize(pass.pending); finished > 0) {
    observer_.note(fmt::format("Resuming {}: the journal has {} of its {}.",
                               pass.stage == entrant.role ? "the " + entrant.role : entrant.name,
                               with_commas(finished), counted(windows, "window")));
  }
  return pass;
}

void Passes::run(Pass& pass, const Scorer& scorer, const std::vector<std::uint64_t>& owners) {
  results_ = 0;
  progress_ = {"Scoring " + pass.entrant.name, "tokens", 0, scored_tokens(work_.plan, pass.pending)};
  if (!pass.pending.empty()) observer_.progress(progress_);
  if (owners.empty()) {
    score_claims(pass, scorer);
  } else {
    Windows own = pass.pending;
    std::erase_if(own, [&](size_t w) { return std::cmp_not_equal(owners[w], team_.rank()); });
    score_own(pass, scorer, own);
  }
  while (team_.leads() && progress_.done < progress_.total)
    keep(pass,
         received(decode_entry(team_.await(result_topic(pass, results_++), "another rank's last batch"))));
  runner_.timings().mark("score_" + pass.stage);

  prove_repeat(pass, scorer);
  pass.scores.columns = pass.tally.take();
  runner_.timings().mark("repeat_" + pass.stage);
}

std::vector<std::uint64_t> Passes::told(const std::string& topic, const std::vector<std::uint64_t>& numbers) {
  return values_of<std::uint64_t>(team_.broadcast(topic, std::string(bytes_of(numbers))));
}

std::vector<WindowBatch> Passes::cut(Windows windows, std::int64_t batch_size) const {
  return cut_batches(work_.plan, std::move(windows), batch_size, work_.batching);
}

void Passes::journalling(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (work_.needs_journal) throw;
    outcome_.discard_journal();
    outcome_.journal.reset();
    observer_.note(fmt::format("This run keeps no journal, so it cannot be resumed. {}", error.what()));
  }
}

void Passes::score_claims(Pass& pass, const Scorer& scorer) {
  const std::vector<WindowBatch> claimable = cut(pass.pending, claim_size_);
  const size_t count = runner_.batch_size() / claim_size_ * runner_.stretch(pass.entrant.run);
  for (size_t first = 0; (first = team_.claim(pass.stage + "/claimed", count)) < claimable.size();) {
    Windows claimed;
    for (size_t i = first; i < std::min(first + count, claimable.size()); ++i)
      std::ranges::copy(claimable[i].windows, std::back_inserter(claimed));
    score_own(pass, scorer, claimed);
  }
}

void Passes::score_each(const Pass& pass, const Scorer& scorer, std::span<const WindowBatch> batches,
                        const std::function<void(ScoredBatch)>& take) const {
  const size_t longest = runner_.stretch(pass.entrant.run);
  for (size_t first = 0; first < batches.size(); first += longest) {
    const auto stretch = batches.subspan(first, std::min(longest, batches.size() - first));
    std::deque<BatchTokens> tokens;
    std::vector<Batch> views;
    for (const WindowBatch& batch : stretch) views.push_back(tokens.emplace_back(work_.plan, batch).view());
    scorer.prepare(views);
    for (const WindowBatch& batch : stretch)
      take(score_batch(work_.plan, batch, std::bind_front(std::cref(scorer.score), batch.windows)));
  }
}

void Passes::score_own(Pass& pass, const Scorer& scorer, const Windows& windows) {
  score_each(pass, scorer, cut(windows, runner_.batch_size()), [&](ScoredBatch batch) {
    JournalEntry entry{pass.entrant.key, static_cast<std::uint64_t>(team_.rank()), std::move(batch)};
    if (!team_.leads())
      return team_.post(result_topic(pass, team_.claim(pass.stage + "/results", 1)), encode_entry(entry));
    keep(pass, std::move(entry));
    for (; const auto message = team_.poll(result_topic(pass, results_)); ++results_)
      keep(pass, received(decode_entry(*message)));
  });
}

void Passes::keep(Pass& pass, JournalEntry entry) {
  pass.tally.add(entry.batch);
  outcome_.windows_by_rank.at(entry.process) += std::ssize(entry.batch.windows);
  progress_.done += scored_tokens(work_.plan, entry.batch.windows);
  observer_.progress(progress_);
  if (outcome_.journal)
    journalling(
        [&] { outcome_.journal->add(entry.key, outcome_.ranks[entry.process], std::move(entry.batch)); });
}

/// Every rank scores the first and the last batch again, which also holds the ranks and the journal to each
/// other.
void Passes::prove_repeat(Pass& pass, const Scorer& scorer) {
  std::vector<WindowBatch> ends = cut(all_windows(work_.plan), claim_size_);
  if (ends.size() > 2) ends.erase(ends.begin() + 1, ends.end() - 1);
  ScoredBatch again;
  // However the run was shared out or resumed, these are the same batches, so the same layers are named.
  scorer.watch_precision(true);
  score_each(pass, scorer, ends, [&](const ScoredBatch& batch) { again.append(batch); });
  scorer.watch_precision(false);
  const std::vector<std::string> messages = team_.gather(pass.stage + "/repeat", encode_batch(again));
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

}  // namespace lockstep
