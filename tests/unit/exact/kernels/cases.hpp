#pragma once

#include <functional>
#include <string>
#include <vector>

#include "exact/backend.hpp"
#include "memory.hpp"

/// A call of one kernel, with its inputs in place. It returns where the results are, and how many.
using Call = std::function<std::pair<const float*, std::size_t>(lockstep::exact::Backend&)>;

/// A family of seeded cases. One seed always gives the same inputs.
struct Family {
  std::string name;
  int cases;
  std::function<Call(int seed, Memory& memory)> prepare;
  /// If not 0, the digest of the reference's results up to here. It is the same on every machine, and changes
  /// only with the arithmetic. So new families go last.
  std::uint64_t digest = 0;
  bool is_for_gpus = false;  ///< Its cases are slow, and reach nothing new on a CPU.
};

const std::vector<Family>& families();
