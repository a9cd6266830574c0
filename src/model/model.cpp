#include "model/model.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>

#include <limits>

#include "core/text.hpp"
#include "model/program.hpp"
#include "runtime/tensors.hpp"

namespace lockstep {
namespace {

/// Room on the host. It is pinned for a GPU, so that a copy takes its turn in the GPU's queue and holds up
/// nothing here.
at::Tensor host_rows(const Batch& batch, std::int64_t row_bytes, at::Device device) {
  return at::empty({batch.rows(), batch.seq_len, row_bytes},
                   at::dtype(at::kByte).pinned_memory(device.is_cuda()));
}

/// The bytes of each token's row, as another type.
at::Tensor viewed_as(const at::Tensor& rows, at::ScalarType type) {
  return rows.contiguous().flatten().view(type).view({rows.size(0), rows.size(1), -1});
}

}  // namespace

struct SplitModel::Recalled {
  Logits logits;
  at::Tensor choices;  ///< As bytes.
};

Model::Model(const ModelSource& source, const ModelOptions& options)
    : options_(options),
      watch_(std::make_shared<lowering::PrecisionWatch>()),
      program_(std::make_shared<Program>(source, options, watch_)),
      traits_(program_->traits()) {
  // With its digest in the seed, a trace cannot be written around the cuts that it will get.
  if (!source.blueprint && !options.tap)
    guard_.emplace(source.id, options.dtype, fmt::format("{} {}", options.guard_seed, source.weights_digest));
}

void Model::prepare(std::span<const Batch> batches) const { program_->prepare(batches); }

void Model::watch_precision(bool is_on) {
  watch_->turn(is_on);
  traits_.precision_lost = watch_->coarse_layers();
}

Columns Model::score(const Batch& batch) {
  std::optional<Column> losses = guard(batch);
  if (!losses) losses = guard_ ? losses_of(filled_up(batch)) : losses_of(batch);
  losses->resize(batch.ids.size());
  return {{kLoss, std::move(*losses)}};
}

// In all that follows, the targets go to the device first, since a copy from plain memory waits for the work
// that is queued there.

Columns Model::score_with_top(const Batch& batch) {
  guard(batch);
  Columns columns;
  program_->attempt(batch, [&] {
    const at::Tensor targets = program_->targets_of(batch);
    columns = guarded_logits_of(batch).with_top(targets);
  });
  return columns;
}

Columns Model::score_against(const SplitModel& baseline, const std::function<void(std::span<char>)>& read,
                             const Batch& batch) {
  guard(batch);
  Columns columns;
  program_->attempt(batch, [&] {
    const at::Tensor targets = program_->targets_of(batch);
    // A GPU works on these while the baseline's rows are read.
    const Logits own = guarded_logits_of(batch);
    const SplitModel::Recalled theirs = baseline.recall(batch, read);
    columns = own.against(theirs.logits, targets);
    if (const MixtureShape& shape = program_->mixture();
        shape.choices() > 0 && shape == baseline.head_->mixture())
      columns[kExpertsChanged] =
          column_of(viewed_as(program_->choices(), at::kByte).ne(theirs.choices).any(2));
  });
  return columns;
}

Columns Model::score_against(Model& baseline, const Batch& batch) {
  baseline.guard(batch);
  guard(batch);
  Columns columns;
  baseline.program_->attempt(batch, [&] {
    const at::Tensor targets = program_->targets_of(batch);
    const Logits theirs = baseline.guarded_logits_of(batch);
    program_->attempt(batch, [&] { columns = guarded_logits_of(batch).against(theirs, targets); });
    columns[kBaselineLoss] = theirs.losses(targets);
  });
  return columns;
}

Logits Model::logits_of(const Batch& batch) {
  Logits logits = program_->predict(program_->input_for(batch));
  traits_.vocabulary = logits.shape().back();
  return logits;
}

Column Model::losses_of(const Batch& batch) {
  Column losses;
  program_->attempt(batch, [&] {
    const at::Tensor targets = program_->targets_of(batch);
    losses = logits_of(batch).losses(targets);
  });
  return losses;
}

Logits Model::guarded_logits_of(const Batch& batch) {
  return guard_ ? logits_of(filled_up(batch)) : logits_of(batch);
}

std::optional<Column> Model::guard(const Batch& batch) {
  if (!guard_) return std::nullopt;
  return guard_->check(std::bind_front(&Model::losses_of, this), filled_up(batch));
}

SplitModel::SplitModel(const ModelSource& source, const ModelOptions& options)
    : dtype_(options.dtype),
      width_(source.blueprint.value().weights.at("head").width()),
      watch_(std::make_shared<lowering::PrecisionWatch>()),
      layers_(std::make_shared<Program>(source, options, watch_, Part::layers)),
      head_(std::make_shared<Program>(source, options, watch_, Part::head)),
      traits_(layers_->traits()) {
  traits_.vocabulary = source.blueprint->vocab_size;
}

void SplitModel::prepare(std::span<const Batch> batches) const { layers_->prepare(batches); }

void SplitModel::watch_precision(bool is_on) {
  watch_->turn(is_on);
  traits_.precision_lost = watch_->coarse_layers();
}

Columns SplitModel::score(const Batch& batch, const std::function<void(HeadRows)>& keep) const {
  Column losses;
  at::Tensor kept;
  layers_->attempt(batch, [&] {
    const at::Tensor targets = layers_->targets_of(batch);
    const at::Tensor rows = layers_->run(layers_->input_for(batch)).toTensor();
    kept = viewed_as(rows, at::kByte);
    if (layers_->mixture().choices() > 0) kept = at::cat({kept, viewed_as(layers_->choices(), at::kByte)}, 2);
    if (!kept.is_cpu())
      kept = host_rows(batch, row_bytes(), kept.device()).copy_(kept, /*non_blocking=*/kept.is_cuda());
    losses = head_->predict(rows).losses(targets);  // It waits for the device, and so for that copy.
  });
  keep(
      {{static_cast<const char*>(kept.const_data_ptr()), kept.nbytes()}, std::make_shared<at::Tensor>(kept)});
  return {{kLoss, std::move(losses)}};
}

std::int64_t SplitModel::value_bytes() const {
  return width_ * static_cast<std::int64_t>(c10::elementSize(scalar_type(dtype_)));
}

std::int64_t SplitModel::row_bytes() const {
  return value_bytes() + head_->mixture().choices() * std::int64_t{sizeof(ExpertNumber)};
}

SplitModel::Recalled SplitModel::recall(const Batch& batch,
                                        const std::function<void(std::span<char>)>& read) const {
  const at::Device device = head_->device();
  const at::Tensor kept = host_rows(batch, row_bytes(), device);
  read({static_cast<char*>(kept.data_ptr()), kept.nbytes()});
  std::optional<Recalled> recalled;
  head_->attempt(batch, [&] {
    const at::Tensor bytes = kept.to(device, at::kByte, /*non_blocking=*/device.is_cuda());
    recalled = {head_->predict(viewed_as(bytes.slice(2, 0, value_bytes()), scalar_type(dtype_))),
                bytes.slice(2, value_bytes())};
  });
  return recalled.value();
}

std::int64_t default_batch_size(const ModelSource& source, const ModelOptions& options) {
  if (!source.vocab_size) return 1;  // The one size that most traces take.
  const bool on_gpu = options.device.kind == Device::Kind::cuda;
  std::int64_t tokens = on_gpu ? 16384 : 1024;
  if (options.numerics == Numerics::native || !source.blueprint) {
    // The logits are in memory, as a trace's attention scores may be.
    const bool is_narrow = options.dtype == Dtype::float16 || options.dtype == Dtype::bfloat16;
    const std::int64_t most_logits = on_gpu && is_narrow ? std::numeric_limits<std::int32_t>::max() : 1 << 30;
    tokens = std::min(tokens, most_logits / *source.vocab_size);
  } else if (on_gpu) {
    // A narrow model needs more rows to fill a GPU, and has the room.
    constexpr std::int64_t kWide = 3072;
    tokens = std::clamp(tokens * kWide / source.blueprint->weights.at("head").width(), tokens, 4 * tokens);
  } else {
    // Each thread reads all the weights, and needs rows enough to pay for that.
    tokens = std::clamp(std::int64_t{128} * options.threads, tokens, 4 * tokens);
  }
  return std::max<std::int64_t>(tokens / options.seq_len, 1);
}

void check_fit(const ModelSource& source, const ModelOptions& options) {
  if (options.dtype == Dtype::float64 && options.device.kind == Device::Kind::mps) {
    throw bad_input("MPS has no float64. Choose another --dtype or --device.");
  }
  if (source.vocab_size) check_vocabulary(source.id, *source.vocab_size, options);
  if (source.max_positions && options.seq_len > *source.max_positions) {
    throw bad_input("{} takes at most {} tokens, and the windows have {}. Lower --seq-len.", source.id,
                    *source.max_positions, options.seq_len);
  }
}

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

}  // namespace lockstep
