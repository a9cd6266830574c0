#include "api/shared_scoring.hpp"

#include <algorithm>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "report/conditions.hpp"

namespace lockstep {
namespace {

/// Results are numbered as they are finished, so that a slow rank's does not hide the later ones.
std::string result_key(const std::string& role, size_t number) {
  return fmt::format("{}/result/{}", role, number);
}

template <typename Message>
Message received(std::optional<Message> message) {
  if (!message) throw run_failed("A message from another rank is garbled.");
  return std::move(*message);
}

}  // namespace

SharedScoring::SharedScoring(Runner& runner, Team& team, const WindowPlan& plan,
                             std::vector<RankRecord> ranks, const Properties& work, const fs::path& folder,
                             const Observer& observer)
    : runner_(runner),
      team_(team),
      plan_(plan),
      ranks_(std::move(ranks)),
      observer_(observer),
      windows_by_rank_(ranks_.size()) {
  if (team_.leads()) journal_ = std::make_unique<Journal>(folder, work, observer);
  std::int64_t smallest = runner_.batch_size();
  for (const RankRecord& rank : ranks_) smallest = std::min(smallest, rank.batch_size);
  smallest = std::stoll(team_.broadcast("batch_size", std::to_string(smallest)));
  repeated_ = repeated_batches(uniform_batches(plan, smallest));
}

ScoredModel SharedScoring::score(const ModelRun& model, const std::string& role, const std::string& name) {
  Pass pass{runner_.load(model), role, Tally(plan_, name)};
  runner_.timings().mark("load_" + role);
  if (team_.leads()) {
    const std::vector<std::uint64_t> pending = resume(pass);
    team_.broadcast(role + "/pending", std::string(bytes_of(pending)));
    lead(pass, pending);
  } else {
    follow(pass, values_of<std::uint64_t>(team_.broadcast(role + "/pending", {})));
  }
  runner_.timings().mark("score_" + role);
  prove_repeat(pass);
  return {pass.tally.take(), pass.model.adaptations};
}

void SharedScoring::finish() {
  if (journal_) journal_->remove();
}

std::vector<std::uint64_t> SharedScoring::resume(Pass& pass) {
  for (const JournalEntry& entry : journal_->take(pass.role)) {
    pass.tally.add(entry.batch);
    const RankRecord& process = journal_->process_of(entry);
    const auto is_alike = [&](const RankRecord& other) { return are_alike(other, process); };
    if (std::ranges::none_of(ranks_, is_alike) && std::ranges::none_of(resumed_from_, is_alike))
      resumed_from_.push_back(process);
  }
  std::vector<std::uint64_t> pending = pass.tally.pending();
  if (const std::int64_t finished = std::ssize(plan_.windows) - std::ssize(pending); finished > 0) {
    observer_.note(fmt::format("Resuming the {}: the journal has {} of its {}.", pass.role,
                               with_commas(finished), counted(std::ssize(plan_.windows), "window")));
  }
  return pending;
}

void SharedScoring::lead(Pass& pass, Windows pending) {
  const auto keep = [&](JournalEntry entry) {
    pass.tally.add(entry.batch);
    windows_by_rank_.at(entry.process) += std::ssize(entry.batch.windows);
    journal_->add(pass.role, ranks_[entry.process], std::move(entry.batch));
  };
  pass.tally.report_to(observer_);
  size_t next = 0;
  while (std::optional<JournalEntry> own = take_turn(pass, pending)) {
    keep(std::move(*own));
    for (; const auto message = team_.poll(result_key(pass.role, next)); ++next)
      keep(received(decode_entry(*message)));
  }
  while (!pass.tally.is_complete())
    keep(received(decode_entry(team_.await(result_key(pass.role, next++), "another rank's last batch"))));
}

void SharedScoring::follow(Pass& pass, Windows pending) {
  while (const std::optional<JournalEntry> entry = take_turn(pass, pending))
    team_.post(result_key(pass.role, team_.claim(pass.role + "/results", 1)), encode_entry(*entry));
}

std::optional<JournalEntry> SharedScoring::take_turn(const Pass& pass, Windows pending) {
  const size_t size = runner_.batch_size();
  const size_t first = team_.claim(pass.role + "/windows", size);
  if (first >= pending.size()) return std::nullopt;
  const Windows windows = pending.subspan(first, std::min(size, pending.size() - first));
  return JournalEntry{
      pass.role, static_cast<std::uint64_t>(team_.rank()),
      score_batch(pass.model.score, plan_, {{windows.begin(), windows.end()}, plan_.rules.width()})};
}

void SharedScoring::prove_repeat(Pass& pass) {
  const ScoredBatch again = score_batches(pass.model.score, plan_, repeated_);
  const std::vector<std::string> messages = team_.gather(pass.role + "/repeat", encode_batch(again));
  if (!team_.leads()) return;

  Proof proof{.held = true};
  for (size_t rank = 0; rank < messages.size() && proof.held; ++rank) {
    proof = pass.tally.prove_repeat(received(decode_batch(messages[rank])));
    if (team_.size() > 1) proof.detail += proof.held ? " on every rank" : fmt::format(" on rank {}", rank);
  }
  if (!proof.held) {
    journal_->clear();
    observer_.note("The journal is emptied, since its losses do not repeat.");
  }
  runner_.admit_repeat(proof, pass.role);
}

}  // namespace lockstep
