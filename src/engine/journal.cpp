#include "engine/journal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "report/conditions.hpp"
#include "report/read.hpp"
#include "report/write.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kMagic = "lockstep journal 2\n";
constexpr std::string_view kFormat1Magic = "lockstep journal 1\n";
/// It tells an entry from a process, and from an entry of format 1.
constexpr char kEntryMark = '+';
constexpr size_t kChecksumLength = 16;
/// What a power cut can cost. A killed process loses nothing that it wrote.
constexpr std::chrono::seconds kSyncInterval{5};

std::string checksum(std::string_view bytes) { return sha256(bytes).substr(0, kChecksumLength); }

std::string record_of(const std::string& payload) {
  return word_of(payload.size()) + checksum(payload) + payload;
}

/// Moves `bytes` past its first record, if that is whole.
std::optional<std::string_view> next_payload(std::string_view& bytes) {
  constexpr size_t head = kWordBytes + kChecksumLength;
  if (bytes.size() < head) return std::nullopt;
  const std::uint64_t size = first_word(bytes);
  if (size > bytes.size() - head) return std::nullopt;
  const std::string_view payload = bytes.substr(head, size);
  if (checksum(payload) != bytes.substr(kWordBytes, kChecksumLength)) return std::nullopt;
  bytes.remove_prefix(head + size);
  return payload;
}

/// After its windows, a batch of format 1 has a hash for each, and then the losses.
std::optional<ScoredBatch> decode_format_1_batch(std::string_view bytes) {
  if (bytes.size() < kWordBytes || bytes.size() % sizeof(float) != 0) return std::nullopt;
  const std::uint64_t count = first_word(bytes);
  bytes.remove_prefix(kWordBytes);
  if (count > bytes.size() / (2 * kWordBytes)) return std::nullopt;
  return ScoredBatch{values_of<std::uint64_t>(bytes.substr(0, count * kWordBytes)),
                     {{kLoss, values_of<float>(bytes.substr(2 * count * kWordBytes))}}};
}

/// False if the payload is neither a process nor a batch of one that came before.
bool read_payload(std::string_view payload, JournalContent& content) {
  if (payload.starts_with('{')) {
    try {
      content.processes.push_back(parse_rank(parse_json(payload, "A journal")));
      return true;
    } catch (const Error&) {
      return false;
    }
  }
  std::optional<JournalEntry> entry = decode_entry(payload);
  if (!entry || entry->process >= content.processes.size()) return false;
  content.entries.push_back(std::move(*entry));
  return true;
}

/// Tells someone who expected to resume why this run does not.
void note_other_journals(const fs::path& own, const Properties& work, const Observer& observer) {
  for (const fs::directory_entry& other : fs::directory_iterator(own.parent_path())) {
    if (other.path() == own || other.path().extension() != own.extension()) continue;
    try {
      std::string start;
      InputFile(other.path()).read(start);
      const Properties theirs = parse_conditions(parse_journal(start).work, other.path().string());
      observer.note(fmt::format("{} is the journal of other work, and is left alone{}.",
                                other.path().string(), replace_all(differences(theirs, work), "\n  ", "; ")));
    } catch (const Error&) {
      continue;  // Its run has just begun, or just ended.
    }
  }
}

}  // namespace

std::string encode_entry(const JournalEntry& entry) {
  return fmt::format("{}{}\n{}{}", kEntryMark, entry.key, word_of(entry.process), encode_batch(entry.batch));
}

std::optional<JournalEntry> decode_entry(std::string_view payload) {
  const bool is_marked = payload.starts_with(kEntryMark);
  payload.remove_prefix(is_marked ? 1 : 0);
  const size_t line = payload.find('\n');
  if (line == std::string_view::npos || payload.size() <= line + kWordBytes) return std::nullopt;
  std::optional<ScoredBatch> batch =
      (is_marked ? decode_batch : decode_format_1_batch)(payload.substr(line + 1 + kWordBytes));
  if (!batch) return std::nullopt;
  return JournalEntry{std::string(payload.substr(0, line)), first_word(payload.substr(line + 1)),
                      std::move(*batch)};
}

JournalContent parse_journal(std::string_view bytes) {
  if (!bytes.starts_with(kMagic) && !bytes.starts_with(kFormat1Magic)) return {};
  std::string_view rest = bytes.substr(kMagic.size());
  const auto work = next_payload(rest);
  if (!work) return {};
  JournalContent content{.work = std::string(*work), .size = bytes.size() - rest.size()};
  while (const auto payload = next_payload(rest)) {
    if (!read_payload(*payload, content)) break;
    content.size = bytes.size() - rest.size();
  }
  return content;
}

std::string journal_name(const Properties& work) { return checksum(format_conditions(work)); }

Journal::Journal(const fs::path& folder, const Properties& work, const Observer& observer)
    : file_(folder / (journal_name(work) + ".journal"),
            [&] {
              throw run_failed(
                  "Another run is doing the same work in {}. Wait for it, or give this one its own --out.",
                  folder.parent_path().string());
            }),
      head_(std::string(kMagic) + record_of(format_conditions(work))),
      content_(parse_journal(MappedFile(file_.path()).bytes())) {
  if (content_.work != format_conditions(work)) content_ = {};
  if (const std::int64_t lost = file_.size() - static_cast<std::int64_t>(content_.size); lost > 0) {
    observer.note(fmt::format("The last {} bytes of {} are torn or damaged, and that part is scored again.",
                              lost, file_.path().string()));
  }
  file_.truncate(static_cast<std::int64_t>(content_.size));
  if (content_.size == 0) file_.append(head_);
  has_entries_ = !content_.entries.empty();
  if (!has_entries_) note_other_journals(file_.path(), work, observer);
}

Journal::~Journal() {
  if (!has_entries_) file_.remove();
}

std::vector<JournalEntry> Journal::take(std::string_view key) {
  std::vector<JournalEntry> taken;
  for (JournalEntry& entry : std::exchange(content_.entries, {}))
    (entry.key == key ? taken : content_.entries).push_back(std::move(entry));
  return taken;
}

void Journal::add(const std::string& key, const RankRecord& process, ScoredBatch batch) {
  std::vector<RankRecord>& known = content_.processes;
  const std::uint64_t number = std::ranges::find(known, process) - known.begin();
  if (number == known.size()) file_.append(record_of(format_json(rank_json(known.emplace_back(process)))));
  file_.append(record_of(encode_entry({key, number, std::move(batch)})));
  has_entries_ = true;
  if (Clock::now() - synced_ < kSyncInterval) return;
  file_.sync();
  synced_ = Clock::now();
}

void Journal::clear() {
  file_.truncate(std::ssize(head_));
  content_ = {};
  has_entries_ = false;
}

}  // namespace lockstep
