#include "ranks/launch.hpp"

#include "core/error.hpp"
#include "core/escape.hpp"
#include "core/text.hpp"

namespace lockstep {
namespace {

constexpr int kMostRanks = 4096;

std::string required(const char* name) {
  if (const auto value = environment(name)) return *value;
  throw bad_input("WORLD_SIZE is set and {} is not. Start the ranks with torchrun, or unset WORLD_SIZE.",
                  name);
}

int number(const char* name, int lowest, int highest) {
  const std::string text = required(name);
  const auto value = whole_number(text);
  if (!value || *value < lowest || *value > highest)
    throw bad_input("{} must be from {} to {}, not \"{}\".", name, lowest, highest, printable(text));
  return static_cast<int>(*value);
}

}  // namespace

Launch Launch::from_environment() {
  const int size = environment("WORLD_SIZE") ? number("WORLD_SIZE", 1, kMostRanks) : 1;
  if (size == 1) return {};
  const int rank = number("RANK", 0, size - 1);
  return {.rank = rank,
          .size = size,
          .local_rank = environment("LOCAL_RANK") ? number("LOCAL_RANK", 0, size - 1) : 0,
          .host = required("MASTER_ADDR"),
          .port = static_cast<std::uint16_t>(number("MASTER_PORT", 1, UINT16_MAX)),
          .hosts_store = rank == 0 && environment("TORCHELASTIC_USE_AGENT_STORE") != "True"};
}

}  // namespace lockstep
