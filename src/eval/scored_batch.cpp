#include "eval/scored_batch.hpp"

#include "core/digest.hpp"

namespace lockstep {

void ScoredBatch::append(const ScoredBatch& more) {
  windows.insert(windows.end(), more.windows.begin(), more.windows.end());
  fed.insert(fed.end(), more.fed.begin(), more.fed.end());
  losses.insert(losses.end(), more.losses.begin(), more.losses.end());
}

std::string encode_batch(const ScoredBatch& batch) {
  std::string bytes = word_of(batch.windows.size());
  return bytes.append(bytes_of(batch.windows)).append(bytes_of(batch.fed)).append(bytes_of(batch.losses));
}

std::optional<ScoredBatch> decode_batch(std::string_view bytes) {
  if (bytes.size() < kWordBytes || bytes.size() % sizeof(float) != 0) return std::nullopt;
  const std::uint64_t count = first_word(bytes);
  bytes.remove_prefix(kWordBytes);
  if (count > bytes.size() / (2 * kWordBytes)) return std::nullopt;
  return ScoredBatch{values_of<std::uint64_t>(bytes.substr(0, count * kWordBytes)),
                     values_of<std::uint64_t>(bytes.substr(count * kWordBytes, count * kWordBytes)),
                     values_of<float>(bytes.substr(2 * count * kWordBytes))};
}

}  // namespace lockstep
