#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/locked_file.hpp"
#include "engine/batches.hpp"
#include "lockstep/observer.hpp"
#include "report/report.hpp"

namespace lockstep {

struct JournalEntry {
  std::string key;  ///< Which model's it is.
  /// Who scored it. In a journal this counts its processes, and between ranks it is the rank.
  std::uint64_t process = 0;
  ScoredBatch batch;
};

std::string encode_entry(const JournalEntry& entry);
std::optional<JournalEntry> decode_entry(std::string_view payload);

/// As much of a journal as is sound. docs/long-runs.md has the format.
struct JournalContent {
  std::string work;  ///< As JSON, or empty.
  std::vector<RankRecord> processes;
  std::vector<JournalEntry> entries;
  std::size_t size = 0;  ///< Where the sound part ends.
};

JournalContent parse_journal(std::string_view bytes);

/// What the files of a piece of work are named, before their extensions.
std::string journal_name(const Properties& work);

/// The finished batches of one piece of work, kept on the disk until its report is.
class Journal {
 public:
  /// `work` is all that decides the losses. Each work has a file of its own in `folder`, and the run fails
  /// if another has that file open.
  Journal(const fs::path& folder, const Properties& work, const Observer& observer);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Hands over what earlier runs left of one model.
  std::vector<JournalEntry> take(std::string_view key);
  const RankRecord& process_of(const JournalEntry& entry) const {
    return content_.processes.at(entry.process);
  }

  void add(const std::string& key, const RankRecord& process, ScoredBatch batch);
  /// For when the entries cannot be trusted.
  void clear();
  /// For when the report is written.
  void remove() { file_.remove(); }

 private:
  using Clock = std::chrono::steady_clock;

  LockedFile file_;
  std::string head_;        ///< The first line and the first record. All formats give them one length.
  JournalContent content_;  ///< All processes, and the entries of earlier runs that are yet to be taken.
  bool has_entries_ = false;
  Clock::time_point synced_ = Clock::now();
};

}  // namespace lockstep
