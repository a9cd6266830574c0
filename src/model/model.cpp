#include "model/model.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <limits>

#include "core/names.hpp"
#include "core/text.hpp"
#include "exact/float_mode.hpp"
#include "lowering/lower.hpp"
#include "model/graph.hpp"
#include "model/placement.hpp"
#include "model/taps.hpp"
#include "model/torch_errors.hpp"
#include "model/trace_guard.hpp"

namespace lockstep {
namespace {

void check_vocabulary(const std::string& id, std::int64_t vocab_size, const ModelOptions& options) {
  if (options.largest_id >= vocab_size) {
    throw bad_input(
        "The windows hold the id {}, and {} has a vocabulary of {}. Are the tokenizer, any ready ids and the "
        "start token this model's?",
        options.largest_id, id, vocab_size);
  }
  // Some of LibTorch's kernels index with 32 bits.
  const std::int64_t fitting = std::numeric_limits<std::int32_t>::max() / (options.seq_len * vocab_size);
  if (options.numerics == Numerics::native && options.batch_size > std::max<std::int64_t>(fitting, 1)) {
    throw bad_input("A batch of {} of {} tokens gives {} over 2^31 logits. Lower --batch-size to {} or less.",
                    counted(options.batch_size, "window"), options.seq_len, id,
                    std::max<std::int64_t>(fitting, 1));
  }
}

bool is_refusal(const std::exception& error) { return torch_message(error).starts_with(kExactRefusal); }

Error refusal(const std::string& id, const std::exception& error) {
  return bad_input("{}: {} Use --numerics native, or see the operators in docs/exact.md.", id,
                   torch_message(error));
}

/// The loss of each target, computed in float32 or better whatever the type of the logits.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& targets) {
  const at::ScalarType type = logits.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  // In slices, so that the log-probabilities stay in the CPU's cache and do not double a GPU's memory.
  const std::int64_t slice_rows =
      std::max<std::int64_t>((logits.is_cpu() ? 1 << 20 : 1 << 26) / logits.size(1), 16);
  std::vector<at::Tensor> parts;
  for (std::int64_t row = 0; row < logits.size(0); row += slice_rows) {
    const auto slice = [&](const at::Tensor& tensor) { return tensor.slice(0, row, row + slice_rows); };
    parts.push_back(slice(logits).log_softmax(1, type).gather(1, slice(targets).unsqueeze(1)));
  }
  return at::cat(parts).neg().to(at::kFloat);
}

Logits native_logits(const at::Tensor& logits) {
  return {logits.sizes().vec(),
          [=](const at::Tensor& targets) { return cross_entropy(logits.flatten(0, 1), targets); }};
}

using MappedFiles = std::vector<std::shared_ptr<const MappedFile>>;

void require_unchanged(const MappedFiles& files) {
  for (const auto& file : files) file->require_unchanged();
}

/// For weights that are read from their mapping as they are used. No loss of other weights gets out.
Scorer guard_files(Scorer score, MappedFiles files) {
  return [score = std::move(score), files = std::move(files)](const Batch& batch) {
    require_unchanged(files);
    std::vector<float> losses = score(batch);
    require_unchanged(files);
    return losses;
  };
}

/// Runs a graph in TorchScript's plain interpreter, which never profiles, specialises or fuses.
class GraphScorer {
 public:
  GraphScorer(const std::shared_ptr<torch::jit::Graph>& graph, const ModelSource& source,
              const ModelOptions& options, std::set<std::int64_t> tables)
      : graph_(graph),
        code_(graph, "forward"),
        id_(source.id),
        is_file_(!source.blueprint),
        options_(options),
        tables_(std::move(tables)) {}

  std::vector<float> operator()(const Batch& batch) const {
    try {
      const c10::InferenceMode inference;
      const exact::StandardFloatMode float_mode;
      const at::Device device(options_.device.name());
      const c10::DeviceGuard current(device);
      const auto on_device = [&](std::span<const std::int32_t> tokens) {
        return at::from_blob(const_cast<std::int32_t*>(tokens.data()), {batch.rows(), batch.seq_len},
                             at::kInt)
            .to(at::kLong)
            .to(device);
      };
      const at::Tensor losses =
          next_token_losses(on_device(batch.ids), on_device(batch.targets)).cpu().contiguous();
      return {losses.const_data_ptr<float>(), losses.const_data_ptr<float>() + losses.numel()};
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      throw explain(error, batch);
    }
  }

 private:
  at::Tensor next_token_losses(const at::Tensor& ids, const at::Tensor& targets) const {
    torch::jit::Stack stack = {ids};
    torch::jit::InterpreterState(code_).run(stack);
    const Logits logits = options_.numerics == Numerics::exact ? exact_logits(stack.back())
                                                               : native_logits(stack.back().toTensor());
    const at::IntArrayRef shape = logits.shape;
    if (shape.size() != 3 || shape.slice(0, 2) != ids.sizes()) {
      throw bad_input(
          "{} returns the shape {} for ids of the shape {}, not a row of logits for each token. {}", id_,
          c10::str(shape), c10::str(ids.sizes()), kBakedShapeAdvice);
    }
    check_width(shape[2]);
    return logits.losses(targets.flatten());
  }

  void check_width(std::int64_t width) const {
    if (width <= options_.largest_id || (!tables_.empty() && !tables_.contains(width))) {
      throw bad_input(
          "{} returns {} values for each token, which is not the size of its vocabulary: they look like "
          "hidden states, not logits. Export the model with its language-model head.",
          id_, width);
    }
  }

  Error explain(const std::exception& error, const Batch& batch) const {
    const std::string device = options_.device.name();
    if (is_out_of_memory(error)) {
      return run_failed("{} ran out of memory on {} with {} of {} tokens in a batch. Lower {}--seq-len.", id_,
                        device, counted(batch.rows(), "window"), batch.seq_len,
                        batch.rows() > 1 ? "--batch-size or " : "");
    }
    if (is_refusal(error)) return refusal(id_, error);
    if (!is_file_ || is_device_fault(error))
      return run_failed("{} failed on {}: {}", id_, device, torch_message(error));
    return bad_input("{} fails on ids of the shape [{}, {}] in {}: {}\n{}", id_, batch.rows(), batch.seq_len,
                     name_of(options_.dtype), torch_message(error), kBakedShapeAdvice);
  }

  std::shared_ptr<torch::jit::Graph> graph_;  ///< It keeps alive what the code points to.
  torch::jit::Code code_;
  std::string id_;
  bool is_file_;
  ModelOptions options_;
  std::set<std::int64_t> tables_;
};

}  // namespace

std::int64_t default_batch_size(const ModelSource& source, const ModelOptions& options) {
  if (!source.vocab_size) return 1;  // The one size that most traces take.
  const std::int64_t tokens = options.device.kind == Device::Kind::cuda ? 16384 : 1024;
  // A trace may hold its logits and its attention scores in memory.
  if (options.numerics == Numerics::exact && source.blueprint)
    return std::max<std::int64_t>(tokens / options.seq_len, 1);
  constexpr std::int64_t most_logits = std::int64_t{1} << 30;
  return std::max<std::int64_t>(std::min(tokens, most_logits / *source.vocab_size) / options.seq_len, 1);
}

void check_fit(const ModelSource& source, const ModelOptions& options) {
  if (options.dtype == Dtype::float64 && options.device.kind == Device::Kind::mps) {
    throw bad_input("MPS has no float64. Choose another --dtype or --device.");
  }
  if (source.vocab_size) check_vocabulary(source.id, *source.vocab_size, options);
  if (source.max_positions && options.seq_len > *source.max_positions) {
    const std::string limit = source.blueprint ? source.blueprint->limit : "";
    throw bad_input("{} takes at most {} tokens{}, and the windows have {}. Lower --seq-len.", source.id,
                    *source.max_positions, limit.empty() ? "" : " (" + limit + ")", options.seq_len);
  }
}

Model load_model(const ModelSource& source, const ModelOptions& options) {
  require_unchanged(source.files);
  try {
    const exact::StandardFloatMode float_mode;
    const auto graph =
        load_graph(source, options.numerics == Numerics::native && options.device.kind == Device::Kind::cuda);
    const std::set<std::int64_t> tables = embedding_sizes(*graph);
    if (!tables.empty() && !source.blueprint) check_vocabulary(source.id, *tables.rbegin(), options);
    if (options.tap) insert_taps(*graph, *options.tap);
    if (options.numerics == Numerics::exact) lower_to_exact(graph, options.device, options.threads);
    Model model{.adaptations = place_graph(*graph, options.device, options.dtype)};
    model.score = GraphScorer(graph, source, options, tables);
    if (!source.blueprint && !options.tap) model.score = guard_trace(model.score, source.id, options);
    require_unchanged(source.files);
    if (source.blueprint && options.device.kind == Device::Kind::cpu)
      model.score = guard_files(model.score, source.files);
    return model;
  } catch (const Error& error) {
    if (is_refusal(error)) throw refusal(source.id, error);
    throw;
  } catch (const std::exception& error) {
    const std::string device = options.device.name();
    if (is_out_of_memory(error)) {
      throw run_failed(
          "The weights of {} do not fit in the memory of {}. Use a smaller --dtype, or another --device.",
          source.id, device);
    }
    throw Error(is_device_fault(error) ? Status::run_failed : Status::bad_input,
                fmt::format("Cannot load {} on {}: {}", source.id, device, torch_message(error)));
  }
}

}  // namespace lockstep
