#include "diagnose/recording.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/digest.hpp"
#include "core/json.hpp"
#include "core/random.hpp"
#include "core/safetensors.hpp"

namespace lockstep::diagnose {
namespace {

constexpr int kRecordingFormat = 1;
constexpr std::int64_t kSamples = 4096;

}  // namespace

Step summarise(const TappedOperator& tapped) {
  const Array& output = tapped.output;
  Hasher hasher;
  output.hash_values(hasher);
  Step step{tapped.layer, tapped.name,           tapped.place,  tapped.inputs_digest,
            hasher.hex(), tapped.input_elements, output.size(), output.type};
  for (const std::int64_t index : draw(output.size(), std::min(output.size(), kSamples), 0))
    step.samples.push_back(output[index]);
  return step;
}

void require_replaceable(const fs::path& path) {
  require_writable(path.parent_path());
  try {
    // Weights have the same extension.
    if (!fs::exists(path) || read_safetensors(path).contains("index")) return;
  } catch (const Error& error) {
    throw bad_input("--record replaces only a recording. {}", error.what());
  }
  throw bad_input("{} is there already, and is not a recording. Choose another --record.", path.string());
}

void write_recording(const fs::path& path, const Recording& recording) {
  Json steps = Json::array();
  std::vector<double> samples;
  for (const Step& step : recording.steps) {
    steps.push_back({{"layer", step.layer},
                     {"operator", step.name},
                     {"place", step.place},
                     {"inputs", step.inputs_digest},
                     {"output", step.output_digest},
                     {"input_elements", step.input_elements},
                     {"elements", step.elements},
                     {"dtype", step.type->name}});
    samples.insert(samples.end(), step.samples.begin(), step.samples.end());
  }
  const std::string index = format_json({{"format", kRecordingFormat},
                                         {"weights", recording.weights_digest},
                                         {"window", recording.window_digest},
                                         {"context", recording.context},
                                         {"steps", steps}});
  write_file(path, encode_safetensors({{"index", {"U8", {std::ssize(index)}, index}},
                                       {"samples", {"F64", {std::ssize(samples)}, bytes_of(samples)}}}));
}

Recording read_recording(const fs::path& path) {
  StoredTensors tensors = read_safetensors(path);
  const auto damaged = [&] {
    return bad_input("{} is not a whole recording. `lockstep bisect MODEL --record FILE` makes one.",
                     path.string());
  };
  if (!tensors.contains("index") || tensors["samples"].dtype != "F64") throw damaged();
  const Field index = parse_json(tensors["index"].bytes, path.string());
  if (index["format"].integer() != kRecordingFormat)
    throw index["format"].error("is not one that this Lockstep reads. Upgrade it");

  Recording recording{index["weights"].string(), index["window"].string()};
  for (const auto& [key, value] : index["context"].members()) recording.context[key] = value.string();
  std::string_view samples = tensors["samples"].bytes;
  for (const Field& entry : index["steps"].items()) {
    if (std::ranges::count(kElementTypes, entry["dtype"].string(), &ElementType::name) == 0) throw damaged();
    Step& step = recording.steps.emplace_back(
        Step{entry["layer"].string(), entry["operator"].string(), entry["place"].string(),
             entry["inputs"].string(), entry["output"].string(), entry["input_elements"].integer(),
             entry["elements"].integer(0, std::numeric_limits<std::int64_t>::max()),
             element_type(entry["dtype"].string())});
    step.samples.resize(std::min(step.elements, kSamples));
    const size_t size = bytes_of(step.samples).size();
    if (size > samples.size()) throw damaged();
    std::copy_n(samples.begin(), size, reinterpret_cast<char*>(step.samples.data()));
    samples.remove_prefix(size);
  }
  if (recording.steps.empty()) throw damaged();
  return recording;
}

}  // namespace lockstep::diagnose
