#include "training/study.hpp"
#include "cli/console.hpp"
#include "cli/instrument.hpp"
#include "core/names.hpp"

namespace lockstep::cli {
namespace {

void add_model(CLI::App& command, std::string& model, ExecutionOptions& execution) {
  command.add_option("MODEL", model, "A hub id, a Hugging Face folder, a GGUF or a TorchScript file")
      ->required()
      ->type_name("");
  add_network_flag(command, execution);
  add_adapter_flag(command, execution);
  add_activations_flag(command, execution);
  add_processor_flags(command, execution);
}

Action define_batch(CLI::App& command) {
  const auto flags = define_flags<diagnose::BatchStudyOptions>(command);
  diagnose::BatchStudyOptions& o = flags->options;
  command.description("How far a prompt's logits move when it shares a batch");
  command.footer("Example:\n  lockstep study batch gpt2 --device cuda");
  add_model(command, o.model, o.execution);
  add_tokenizer_flag(command, o.tokenizer);
  command.add_option("--prompt", o.prompt, "The prompt whose logits are compared");
  command.add_option("--longer", o.longer, "The prompt beside it");
  return instrument_action(flags, diagnose::study_batch);
}

Action define_cost(CLI::App& command) {
  const auto flags = define_flags<diagnose::CostStudyOptions>(command);
  diagnose::CostStudyOptions& o = flags->options;
  command.description("What determinism and exact numerics cost in latency");
  command.footer("Example:\n  lockstep study cost gpt2 --device cuda --batch-size 8");
  add_model(command, o.model, o.execution);
  add_integer(command, "--batch-size", o.execution.batch_size, "Windows in the forward pass; by default 1");
  add_integer(command, "--seq-len", o.seq_len, "Tokens in a window; by default 512");
  add_integer(command, "--repeats", o.repeats, "Timed runs of each setting; by default 5");
  return instrument_action(flags, diagnose::study_cost);
}

Action define_sum_order(CLI::App& command) {
  const auto flags = define_flags<diagnose::SumOrderOptions>(command);
  diagnose::SumOrderOptions& o = flags->options;
  command.description("How far a sum of vectors depends on its order, as in an all-reduce");
  command.footer("Example:\n  lockstep study sum-order --n 8,64,512 --source gradients.npy");
  command.add_option("--n", o.counts, "How many vectors to sum; by default 4,16,64,256")
      ->delimiter(',')
      ->type_name("LIST");
  command.add_option("--source", o.source, "gaussian, uniform, or a .npy file with a vector in each row")
      ->capture_default_str();
  add_integer(command, "--length", o.length, "Values in a drawn vector; by default 8192");
  add_integer(command, "--orders", o.orders, "Random orders; by default 10");
  add_integer(command, "--seed", o.seed, "Draws the vectors, the orders and the rings");
  add_path(command, "--plot", o.plot, "The SVG file to write")->default_str(o.plot.string());
  return instrument_action(
      flags, [](const auto& options, const Observer&) { return diagnose::study_sum_order(options); });
}

Action define_training(CLI::App& command) {
  const auto flags = define_flags<training::Options>(command);
  training::Options& o = flags->options;
  command.description("What rounding, ring order and determinism do to a trained network");
  command.footer(
      "Example:\n  lockstep study training --data cifar-10 --rounding none,nearest:8,stochastic:8");
  add_path(command, "--data", o.data, "Images in CIFAR-10's binary layout or in MNIST's")
      ->required()
      ->type_name("DIR");
  add_choice<training::Architecture>(command, "--model", o.model, training::kArchitectureNames,
                                     "The network, with its published recipe");
  add_integer(command, "--epochs", o.epochs, "By default 10 for resnet18, and 200 for resnet50");
  add_integer(command, "--train-n", o.train_n, "Train on the first N images; by default on all");
  add_integer(command, "--test-n", o.test_n, "Test on the first N images; by default on all");
  add_integer(command, "--batch-size", o.batch_size, "Images for each worker in a step");
  add_integer(command, "--seeds", o.seeds, "Runs of each condition, each from its own seed");
  add_integer(command, "--seed", o.seed, "The first of them");
  command
      .add_option("--rounding", o.rounding, "Each of none, nearest:BITS or stochastic:BITS; by default none")
      ->delimiter(',')
      ->type_name("LIST");
  add_integer(command, "--workers", o.workers,
              "Data-parallel workers; by default 4 with --rings, and else 1");
  const auto set_rings = [&o](const std::vector<std::string>& counts) {
    for (const std::string& count : counts) o.rings.push_back(parse_integer("--rings", count));
  };
  command
      .add_option_function<std::vector<std::string>>("--rings", set_rings,
                                                     "Counts of rings, from 1 to 4; by default 1")
      ->delimiter(',')
      ->type_name("LIST");
  add_choice<Dtype>(command, "--dtype", o.dtype, kDtypeNames,
                    "Of the gradients' sum; by default float16, but float32 for one worker");
  add_choice<training::Determinism>(command, "--determinism", o.determinism, training::kDeterminismNames,
                                    "Whether only deterministic kernels may run");
  add_integer(command, "--repeats", o.repeats, "Runs from each seed with determinism off");
  add_path(command, "--out", o.out, "For the results, and the states that a study resumes from")
      ->default_str(o.out.string())
      ->type_name("DIR");
  add_processor_flags(command, o.execution);
  return instrument_action(flags, [](const training::Options& options, const Observer& observer) {
    explain_interrupts();
    return training::study(options, observer);
  });
}

}  // namespace

Action define_study(CLI::App& command) {
  command.description("Measure a cause of disagreement: batch, cost, sum-order or training");
  command.footer("Example:\n  lockstep study sum-order");
  command.require_subcommand(1);
  std::map<const CLI::App*, Action> actions;
  for (const auto& [name, define] :
       {std::pair("batch", &define_batch), std::pair("cost", &define_cost),
        std::pair("sum-order", &define_sum_order), std::pair("training", &define_training)}) {
    CLI::App* study = command.add_subcommand(name);
    actions[study] = define(*study);
  }
  return [&command, actions] { return actions.at(command.get_subcommands().front())(); };
}

}  // namespace lockstep::cli
