#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"
#include "model/batch.hpp"
#include "report/report.hpp"

namespace lockstep::diagnose {

/// One operator's work on the window: digests of all of it, and a sample of its output.
struct Step {
  std::string layer;
  std::string name;
  std::string place;
  std::string inputs_digest;
  std::string output_digest;
  std::int64_t input_elements = 0;
  std::int64_t elements = 0;
  const ElementType* type = nullptr;
  std::vector<double> samples;  ///< From places that depend on `elements` alone.
};

Step summarise(const TappedOperator& tapped);

/// One window's way through a model. The last step is the loss.
struct Recording {
  std::string weights_digest;
  std::string window_digest;
  Properties context;  ///< The device, numerics, type, batch, threads and platform.
  std::vector<Step> steps;
};

/// Refuses a folder that cannot be written, and a file that exists and is no recording.
void require_replaceable(const fs::path& path);
void write_recording(const fs::path& path, const Recording& recording);
Recording read_recording(const fs::path& path);

}  // namespace lockstep::diagnose
