// All runs go through an epoch before any starts the next, so that each can be set against another at the
// same point. A run's state passes from epoch to epoch through its file, so a resumed study is no special
// case.

#include "training/study.hpp"

#include <numeric>
#include <set>

#include "config/config.hpp"
#include "core/digest.hpp"
#include "core/limits.hpp"
#include "core/locked_file.hpp"
#include "core/publication.hpp"
#include "core/text.hpp"
#include "report/conditions.hpp"
#include "runtime/determinism.hpp"
#include "runtime/environment.hpp"
#include "runtime/platform.hpp"
#include "training/page.hpp"
#include "training/summary.hpp"
#include "training/trainer.hpp"

namespace lockstep::training {
namespace {

template <typename Value>
std::vector<Value> distinct_or(const char* flag, const std::vector<Value>& values, const Value& usual) {
  if (std::set(values.begin(), values.end()).size() < values.size())
    throw bad_input("{} has a value twice.", flag);
  return values.empty() ? std::vector{usual} : values;
}

std::vector<Condition> conditions_for(const Options& options) {
  const std::int64_t repeats = flag_in("--repeats", options.repeats, {1, 100});
  if (repeats > 1 && options.determinism == Determinism::on)
    throw bad_input("--repeats is for runs without determinism. Add --determinism off, or both.");
  std::vector<Condition> conditions;
  for (const std::string& name : distinct_or<std::string>("--rounding", options.rounding, "none")) {
    if (name != "none" && name.find(':') == std::string::npos)
      throw bad_input("--rounding takes none, nearest:BITS and stochastic:BITS, not \"{}\".",
                      printable(name));
    const auto rounding = name == "none" ? std::nullopt : std::optional(parse_rounding(name));
    for (const std::int64_t rings : distinct_or<std::int64_t>("--rings", options.rings, 1)) {
      flag_in("--rings", rings, {1, diagnose::kMostRings});
      if (options.determinism != Determinism::off) conditions.push_back({rounding, rings});
      for (std::int64_t repeat = 1; repeat <= repeats && options.determinism != Determinism::on; ++repeat)
        conditions.push_back({rounding, rings, /*deterministic=*/false, repeat});
    }
  }
  return conditions;
}

Plan plan_for(const Options& options) {
  Plan plan = {
      .model = options.model,
      .recipe = kRecipes.at(static_cast<size_t>(options.model)),
      .batch_size = flag_in("--batch-size", options.batch_size, {2, 1 << 16}),
      .workers = flag_in("--workers", options.workers.value_or(options.rings.empty() ? 1 : 4), {1, 256}),
      .conditions = conditions_for(options)};
  plan.recipe.epochs = flag_in("--epochs", options.epochs.value_or(plan.recipe.epochs), {1, 100'000});
  plan.dtype = options.dtype.value_or(plan.workers > 1 ? Dtype::float16 : Dtype::float32);
  plan.seeds.resize(flag_in("--seeds", options.seeds, {1, 1000}));
  std::iota(plan.seeds.begin(), plan.seeds.end(),
            flag_in("--seed", options.seed, {0, kLargestSeed - options.seeds}));
  return plan;
}

DataSet data_for(const Options& options, const Plan& plan) {
  DataSet data = read_images(options.data);
  const auto keep = [](const char* flag, std::optional<std::int64_t> count, Images& images) {
    if (count) images.keep_first(flag_in(flag, *count, {1, images.count()}));
  };
  keep("--train-n", options.train_n, data.train);
  keep("--test-n", options.test_n, data.test);
  if (data.train.count() < 2 * plan.workers) {
    throw bad_input("{} cannot give two to each of {}.", counted(data.train.count(), "training image"),
                    counted(plan.workers, "worker"));
  }
  return data;
}

Device device_for(const Options& options, int threads, const Observer& observer) {
  const Device device = configure_determinism(options.execution.device, threads, options.seed, observer);
  if (const Proof proof = prove_settings(threads); !proof.held) throw run_failed("{}.", proof.detail);
  if (device.kind == Device::Kind::mps)
    throw bad_input("The training study does not run on MPS. Pass --device cpu.");
  return device;
}

/// All that decides a run's bits, beside its condition, its seed and any schedule.
Json setting_of(const Plan& plan, const DataSet& data, const Device& device, int threads) {
  Hasher images;
  for (const Images* split : {&data.train, &data.test})
    images.add(word_of(split->height)).add(word_of(split->count())).add(split->pixels).add(split->labels);
  return {{"version", LOCKSTEP_VERSION},
          {"model", kArchitectureNames.at(static_cast<size_t>(plan.model))},
          {"train_n", data.train.count()},
          {"test_n", data.test.count()},
          {"data_digest", images.hex()},
          {"batch_size", plan.batch_size},
          {"workers", plan.workers},
          {"dtype", name_of(plan.dtype)},
          {"device", device_kind(device.name())},
          {"threads", threads},
          {"env", recorded_environment()},
          {"platform", without_kernel(describe_platform(device))}};
}

/// Each study has its own, so that one never resumes from another's states or overwrites them.
fs::path folder_of(const Plan& plan, const Json& setting) {
  Json identity = {setting, plan.seeds.front(), plan.recipe.anneals ? plan.recipe.epochs : 0};
  for (const Condition& each : plan.conditions)
    identity.push_back({each.rounding_name(), each.rings, each.deterministic, each.repeat});
  return fs::path("states") / sha256(identity.dump()).substr(0, 12);
}

double distance_between(const at::Tensor& weights, const at::Tensor& reference) {
  return weights.to(at::kDouble).sub_(reference).norm().div_(reference.to(at::kDouble).norm()).item<double>();
}

class Study {
 public:
  Study(const Plan& plan, const DataSet& data, const Device& device, fs::path out, fs::path folder)
      : plan_(plan),
        images_(data.train.count()),
        out_(std::move(out)),
        folder_(std::move(folder)),
        lock_(out_ / "states" / "lock",
              [&] { throw bad_input("Another study is using {}. Choose another --out.", out_.string()); }),
        trainer_(plan, data, device),
        like_(trainer_.start(plan.seeds.front())),
        runs_(plan.conditions.size(), std::vector<Run>(plan.seeds.size())) {}

  /// Takes stock of the states that are there, and returns how many epochs of runs they hold.
  std::int64_t resume() {
    std::int64_t done = 0;
    each_run([&](size_t condition, size_t seed, Run& run) {
      run.file = (folder_ / fmt::format("run-{}-{}.safetensors", condition + 1, plan_.seeds[seed])).string();
      if (is_there(out_ / run.file)) record(read_state(out_ / run.file, like_), run);
      if (std::ssize(run.epochs) > plan_.recipe.epochs) {
        throw bad_input("{} has gone on to epoch {}. Raise --epochs, or choose another --out.",
                        (out_ / run.file).string(), run.epochs.size());
      }
      done += std::ssize(run.epochs);
    });
    return done;
  }

  std::int64_t all_epochs() const {
    return plan_.recipe.epochs * std::ssize(runs_) * std::ssize(plan_.seeds);
  }

  /// Calls `reached` whenever all runs are at the end of one epoch, and so at least once, at the last.
  void train(std::int64_t done, const Observer& observer, const std::function<void(const Runs&)>& reached) {
    Progress progress = {"Training", "images", 0, (all_epochs() - done) * images_};
    if (progress.total > 0) observer.progress(progress);
    for (size_t epoch = 0; std::cmp_less(epoch, plan_.recipe.epochs); ++epoch) {
      each_run([&](size_t condition, size_t seed, Run& run) {
        if (run.epochs.size() > epoch) return;
        State state = epoch == 0 ? start(plan_.seeds[seed]) : read_state(out_ / run.file, like_);
        const KernelChoice kernels(plan_.conditions[condition].deterministic ? Kernels::deterministic
                                                                             : Kernels::fastest);
        trainer_.run_epoch(state, plan_.conditions[condition], plan_.seeds[seed], [&](std::int64_t images) {
          progress.done += images;
          observer.progress(progress);
        });
        if (condition + seed > 0) state.epochs.back().distance = distance(state, condition, seed);
        write_state(out_ / run.file, state);
        record(state, run);
      });
      bool are_level = true;
      each_run([&](size_t, size_t, const Run& run) { are_level &= run.epochs.size() == epoch + 1; });
      if (are_level) reached(runs_);
    }
  }

 private:
  /// A run comes after the one that its distance is taken from.
  void each_run(const std::function<void(size_t condition, size_t seed, Run&)>& work) {
    for (size_t seed = 0; seed < plan_.seeds.size(); ++seed) {
      for (size_t condition = 0; condition < runs_.size(); ++condition)
        work(condition, seed, runs_[condition][seed]);
    }
  }

  /// It is stored too, so that another program can set out from the same weights.
  State start(std::int64_t seed) const {
    State state = trainer_.start(seed);
    const fs::path path = out_ / folder_ / fmt::format("start-{}.safetensors", seed);
    if (!is_there(path)) write_state(path, state);
    return state;
  }

  double distance(const State& state, size_t condition, size_t seed) const {
    const Run& reference = runs_[0][condition > 0 ? seed : 0];
    // A seed that is added later finds the first one ahead.
    if (condition == 0 && reference.epochs.size() > state.epochs.size()) return NAN;
    if (reference.epochs.size() != state.epochs.size())
      throw bad_input("{} lacks some of its states. Delete it to train from the start.",
                      (out_ / folder_).string());
    return distance_between(state.weights, read_state(out_ / reference.file, like_).weights);
  }

  static void record(const State& state, Run& run) {
    run.epochs = state.epochs;
    run.weights_digest = digest_of(state);
  }

  const Plan& plan_;
  std::int64_t images_;
  fs::path out_;
  fs::path folder_;  ///< Of the states, within `out_`.
  LockedFile lock_;
  Trainer trainer_;
  State like_;
  Runs runs_;
};

diagnose::Diagnosis result_of(const Plan& plan, const Runs& runs, const Json& setting, const Device& device) {
  const std::int64_t epochs = std::ssize(runs.front().front().epochs);
  diagnose::Diagnosis result = summarise(plan, runs);
  if (epochs < plan.recipe.epochs)
    result.notices.push_back(
        fmt::format("The study is not finished: it is to take {} epochs.", plan.recipe.epochs));
  result.facts["epochs"] = epochs;
  result.facts["finished"] = epochs == plan.recipe.epochs;
  result.facts.update(setting);
  result.summary = fmt::format(
      "{} on {} and {} to test, for {} from {}, on {}. {} in {}.", setting["model"].get<std::string>(),
      counted(setting["train_n"], "image"), with_commas(setting["test_n"]), counted(epochs, "epoch"),
      counted(std::ssize(plan.seeds), "seed"), device.name(),
      plan.workers == 1 ? "Gradients were" : counted(plan.workers, "worker") + " summed their gradients",
      name_of(plan.dtype));
  return result;
}

bool holds_other_studies(const fs::path& own) {
  return std::ranges::any_of(
      fs::directory_iterator(own.parent_path()),
      [&](const fs::directory_entry& entry) { return entry.is_directory() && entry.path() != own; });
}

}  // namespace

diagnose::Diagnosis study(const Options& options, const Observer& observer) {
  const Plan plan = plan_for(options);
  const int threads = resolve_threads(options.execution);
  const DataSet data = data_for(options, plan);
  const Device device = device_for(options, threads, observer);
  const Json setting = setting_of(plan, data, device, threads);
  const fs::path folder = folder_of(plan, setting);
  if (plan.workers < 3 && options.rings.size() > 1)
    observer.note(
        "The order of a sum of one or two terms changes nothing. Rings matter from --workers 3 on.");

  Study study(plan, data, device, options.out, folder);
  const std::int64_t done = study.resume();
  const Publication results(options.out, {"training.json", "training.md", "training.html"});
  if (done > 0 && done < study.all_epochs())
    observer.note(fmt::format("Resuming: {} of the runs' {} epochs are done.", done, study.all_epochs()));
  if (done == 0 && holds_other_studies(options.out / folder)) {
    observer.note(fmt::format("Starting afresh: the states in {} are of other flags, images or machines.",
                              (options.out / "states").string()));
  }

  diagnose::Diagnosis result;
  study.train(done, observer, [&](const Runs& runs) {
    result = result_of(plan, runs, setting, device);
    if (done == study.all_epochs())
      result.notices.push_back(fmt::format(
          "Nothing was trained: {} holds every run already. To repeat them, delete it.", folder.string()));
    results.publish({{"training.html", page_of(plan, runs, result)},
                     {"training.md", as_markdown(result)},
                     {"training.json", as_json(result)}});
  });
  observer.note("The page is " + (options.out / "training.html").string());
  return result;
}

}  // namespace lockstep::training
