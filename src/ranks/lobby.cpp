#include "ranks/lobby.hpp"

#include <fmt/format.h>

#include <thread>
#include <utility>

namespace lockstep {
namespace {

std::string tickets_key(int rank) { return fmt::format("tickets/{}", rank); }
std::string answer_key(int rank, std::int64_t ticket) { return fmt::format("answer/{}/{}", rank, ticket); }
std::string entered_key(int rank) { return fmt::format("entered/{}", rank); }

}  // namespace

Lobby::Lobby(const Launch& launch, Store store) : rank_(launch.rank), store_(std::move(store)) {
  for (int other = 1; rank_ == 0 && other < launch.size; ++other) outside_.insert(other);
}

std::optional<Store> Lobby::enter(std::chrono::seconds patience) {
  if (rank_ == 0) {
    room_ = fmt::format("room {}", store_.add("rooms", 1));
    return store_.part(room_);
  }
  const std::string answer = answer_key(rank_, store_.add(tickets_key(rank_), 1));
  const auto end = std::chrono::steady_clock::now() + patience;
  while (std::chrono::steady_clock::now() < end) {
    if (const auto name = store_.find(answer)) {
      Store room = store_.part(*name);
      room.add(entered_key(rank_), 1);
      return room;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return std::nullopt;
}

void Lobby::welcome() {
  std::erase_if(outside_, [&](int other) {
    // In this order, since a ticket that is taken after entering is for the next job.
    const std::int64_t ticket = store_.add(tickets_key(other), 0);
    if (store_.part(room_).add(entered_key(other), 0) > 0) return true;
    store_.set(answer_key(other, ticket), room_);
    return false;
  });
}

}  // namespace lockstep
