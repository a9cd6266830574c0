#include "model/torch_errors.hpp"

#include <algorithm>
#include <initializer_list>
#include <new>
#include <string_view>

#include "core/error.hpp"

namespace lockstep {
namespace {

bool mentions(const std::exception& error, std::initializer_list<std::string_view> phrases) {
  const std::string message = torch_message(error);
  return std::ranges::any_of(phrases, [&](auto phrase) { return message.find(phrase) != std::string::npos; });
}

}  // namespace

std::string torch_message(const std::exception& error) {
  std::string_view text = error.what();
  constexpr std::string_view cause = "\nRuntimeError: ";
  if (const size_t at = text.rfind(cause); at != std::string_view::npos)
    text.remove_prefix(at + cause.size());
  text.remove_prefix(std::min(text.find_first_not_of(" \n"), text.size()));
  return std::string(text.substr(0, text.find('\n')));
}

bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         mentions(error, {"out of memory", "can't allocate memory", "ALLOC_FAILED", "bad_alloc"});
}

bool is_device_fault(const std::exception& error) {
  return mentions(error, {"CUDA error", "CUDA driver", "CUBLAS_STATUS", "CUDNN_STATUS", "MPS"});
}

void translate_errors(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) {
      throw run_failed("Out of memory. Lower --batch-size or --seq-len, or free the device.");
    }
    throw run_failed("{}", torch_message(error));
  }
}

}  // namespace lockstep
