#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>

#include "ranks/store.hpp"

namespace lockstep {

/// Where the ranks of one job agree on a part of the store that is theirs alone.
///
/// torchrun's store outlives a job: it is still there after a restart, which not every machine counts, and
/// for a script's next evaluation. So rank 0 names a new room, and each other rank takes a new ticket and
/// waits for the answer to it. No key of an earlier job can pass for that answer.
class Lobby {
 public:
  Lobby(const Launch& launch, Store store);

  /// This job's keys, or nothing if rank 0 has not answered within `patience`.
  std::optional<Store> enter(std::chrono::seconds patience);
  /// On rank 0: answers each rank that is not yet in the room. Call it again until all are.
  void welcome();

 private:
  int rank_;
  Store store_;
  std::string room_;
  std::set<int> outside_;
};

}  // namespace lockstep
