#pragma once

#include <optional>
#include <string>

#include "lockstep/observer.hpp"
#include "weights/gguf/container.hpp"

namespace lockstep {

struct GgufFiles {
  gguf::Container container;
  std::string revision;  ///< The hub commit, or empty.
};

/// The GGUF that `id` names as a local file, or as OWNER/NAME:QUANT on the hub. Nothing if it is neither.
std::optional<GgufFiles> find_gguf(const std::string& id, bool allow_network, const Observer& observer);

}  // namespace lockstep
