#include "cli/instrument.hpp"

#include "cli/console.hpp"
#include "model/torch_errors.hpp"

namespace lockstep::cli {

Status run_instrument(bool json, const std::function<diagnose::Diagnosis(const Observer&)>& work) {
  Console console;
  diagnose::Diagnosis diagnosis;
  translate_errors([&] { diagnosis = work(console.observer()); });
  fmt::print("{}", json ? as_json(diagnosis) : as_text(diagnosis));
  return diagnosis.passed ? Status::ok : Status::check_failed;
}

}  // namespace lockstep::cli
