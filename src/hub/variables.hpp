#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/files.hpp"

/// Hugging Face's environment variables, with the meaning that `huggingface_hub` gives them. Where one has an
/// older name, that counts if the newer is unset.
namespace lockstep::hub {

fs::path cache_folder();

/// The hub's address, with no final slash.
std::string endpoint();

/// From HF_TOKEN, or else the file that `hf auth login` saves. One that is unfit for a header is bad input.
std::optional<std::string> access_token();

/// Whether HF_HUB_DISABLE_IMPLICIT_TOKEN forbids sending it.
bool withholds_token();

/// The name of the variable that forbids the network, if one does.
std::optional<std::string> offline_variable();

/// How long the hub may stay silent, from a variable such as HF_HUB_DOWNLOAD_TIMEOUT.
std::chrono::seconds timeout(const char* variable);

}  // namespace lockstep::hub
