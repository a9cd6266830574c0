#include "engine/runner.hpp"

#include <algorithm>

#include "core/digest.hpp"
#include "core/error.hpp"
#include "core/names.hpp"
#include "engine/inputs.hpp"
#include "lowering/backend_choice.hpp"
#include "model/arithmetic.hpp"
#include "runtime/determinism.hpp"
#include "runtime/environment.hpp"
#include "runtime/memory.hpp"
#include "runtime/platform.hpp"
#include "tokenizer/tokenizer.hpp"

namespace lockstep {

ModelRecord describe_model(const ModelSource& source, std::optional<Dtype> own_dtype) {
  ModelRecord record{.id = source.id,
                     .revision = source.revision,
                     .architecture = source.architecture(),
                     .weights_digest = source.weights_digest};
  record.chat_template = source.chat_template.digest();
  record.activations = activations_of(source);
  if (source.rounding) record.rounding = name_of(*source.rounding);
  if (own_dtype) {
    record.dtype = name_of(*own_dtype);
    record.weights_digest = sha256(source.weights_digest + " as " + record.dtype);
  }
  return record;
}

void record_repeats(const std::vector<Proof>& proofs, DeterminismRecord& record) {
  for (const Proof& proof : proofs) {
    record.proofs.push_back(proof);
    if (!proof.held) record.level = "off";
  }
}

Runner::Runner(ExecutionOptions options, int threads, std::int64_t seed, const Observer& observer,
               int local_rank)
    : options_(std::move(options)), observer_(observer) {
  // The exact kernels have threads of their own, and LibTorch is left to move data.
  const int torch_threads = is_exact() ? 1 : threads;
  Device device = configure_determinism(options_.device, torch_threads, seed, observer_, local_rank);
  if (is_exact()) device = exact_device(options_.device, device, observer_);
  keep_freed_memory(device, threads);
  if (options_.allow_tf32) options_.assurance = Assurance::off;
  model_options_ = {.device = device, .numerics = options_.numerics, .threads = threads, .guard_seed = seed};
  determinism_ = {.level = "strict",
                  .threads = is_exact() ? threads : effective_threads(),
                  .env = recorded_environment(),
                  .torch = read_settings()};
  admit(prove_settings(torch_threads));
  if (is_exact()) {
    exact_path_ = exact_path(device);
  } else {
    admit(options_.allow_tf32 ? switch_tf32_on() : prove_full_precision(device));
  }
  timings_.mark("configure");
}

void Runner::fit(const WindowPlan& plan, const std::vector<ModelRun>& models, bool compares) {
  model_options_.seq_len = plan.rules.width();
  model_options_.largest_id = plan.largest_id();
  if (is_exact()) choose_arithmetic(models);

  const std::int64_t windows = std::ssize(plan.windows);
  std::int64_t usual = windows;
  for (const ModelRun& model : models) {
    usual = std::min(usual, default_batch_size(model.source, options_for(model)));
  }
  model_options_.batch_size = options_.batch_size.value_or(usual);
  // A built-in model is never given more windows than there are. A trace may need its batch filled up.
  if (std::ranges::all_of(models, [](const ModelRun& model) { return model.source.blueprint.has_value(); })) {
    model_options_.batch_size = std::min(model_options_.batch_size, windows);
  }

  budget_ =
      MemoryBudget(options_.device_memory, models.front().source, options_for(models.front()), compares);
  for (const ModelRun& model : models) {
    while (!options_.batch_size && batch_size() > 1 &&
           budget_.is_tight_for(model.source, options_for(model), windows))
      model_options_.batch_size /= 2;
  }
  for (const ModelRun& model : models) {
    check_fit(model.source, options_for(model));
    budget_.check(model.source, options_for(model));
  }
}

void Runner::choose_arithmetic(const std::vector<ModelRun>& models) {
  int least = 1;
  for (const ModelRun& model : models) least = std::max(least, least_arithmetic(model.source));
  model_options_.arithmetic = static_cast<int>(options_.arithmetic.value_or(least));
  for (const ModelRun& model : models) require_arithmetic(model.source, model_options_.arithmetic);
}

void Runner::suggest_arithmetic(const ModelRun& model, const Observer& observer) const {
  if (!is_exact() || model_options_.arithmetic > 1 ||
      !gains_by_version_2(model.source, model_options_.seq_len, exact_path_))
    return;
  observer.note(
      "This run would be much faster with --arithmetic 2. Its digests are not those of version 1, so use the "
      "same version for reports that are to be compared.");
}

Model Runner::load(const ModelRun& model, std::optional<Tap> tap) const {
  ModelOptions options = tap ? options_for(model) : placed_options(model);
  options.tap = std::move(tap);
  return {model.source, options};
}

RunContext Runner::context() const {
  RunContext context{.device = device().name(),
                     .numerics = name_of(options_.numerics),
                     .arithmetic = is_exact() ? model_options_.arithmetic : 0,
                     .dtype = name_of(options_.dtype),
                     .tf32 = options_.allow_tf32,
                     .batch_size = batch_size(),
                     .assurance = name_of(options_.assurance),
                     .execution_mode = "host",
                     .platform = describe_platform(device())};
  context.platform.merge(tokenizer_libraries());
  if (is_exact()) context.platform["exact_kernels"] = exact_path_;
  if (!is_exact() && device().kind == Device::Kind::cuda)
    context.platform["narrow_kernels"] = exact_obstacle(device()) ? "libtorch" : "lockstep";
  return context;
}

ModelOptions Runner::options_for(const ModelRun& model) const {
  ModelOptions options = model_options_;
  options.dtype = model.dtype;
  return options;
}

ModelOptions Runner::placed_options(const ModelRun& model) const {
  ModelOptions options = options_for(model);
  options.stretch = budget_.stretch(model.source, options);
  if (options.stretch) observer_.note(budget_.explain(model.source, options));
  return options;
}

Proof Runner::switch_tf32_on() {
  if (device().kind != Device::Kind::cuda)
    throw bad_input("--allow-tf32 needs a CUDA device, and this run is on {}.", device().name());
  allow_tf32();
  determinism_.torch = read_settings();
  Proof proof = prove_full_precision(device());
  if (proof.held) {
    throw run_failed(
        "--allow-tf32 has no effect on {}. TF32 needs compute capability 8.0, and NVIDIA_TF32_OVERRIDE "
        "unset.",
        device().name());
  }
  return proof;
}

void Runner::admit(const Proof& proof) {
  require(proof, "tolerance");
  determinism_.proofs.push_back(proof);
  if (!proof.held) determinism_.level = "tolerance";
}

void Runner::require(const Proof& proof, const std::string& level) const {
  if (proof.held) return;
  const std::string failure = fmt::format("The determinism proof \"{}\" failed on {}: {}.", proof.name,
                                          device().name(), proof.detail);
  if (options_.assurance == Assurance::strict) {
    throw run_failed("{} With --assurance off the run goes on, and its result says so.", failure);
  }
  observer_.note(fmt::format("{} The determinism level is \"{}\".", failure, level));
}

}  // namespace lockstep
