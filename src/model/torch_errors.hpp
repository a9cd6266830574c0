#pragma once

#include <exception>
#include <functional>
#include <string>

/// TorchScript's interpreter rethrows every failure as text with a traceback, so the text is all there is
/// to go by.
namespace lockstep {

/// The cause alone, in one line.
std::string torch_message(const std::exception& error);

bool is_out_of_memory(const std::exception& error);

/// Whether the device failed, as opposed to the model.
bool is_device_fault(const std::exception& error);

/// Runs `work`, and turns whatever it throws into an Error.
void translate_errors(const std::function<void()>& work);

}  // namespace lockstep
