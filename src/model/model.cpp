#include "model/model.hpp"

#include <limits>
#include <utility>

#include "core/text.hpp"
#include "model/program.hpp"
#include "model/trace_guard.hpp"

namespace lockstep {

Model::Model(const ModelSource& source, const ModelOptions& options)
    : id_(source.id),
      options_(options),
      program_(std::make_shared<Program>(source, options)),
      is_guarded_(!source.blueprint && !options.tap) {}

Columns Model::score(const Batch& batch) {
  if (!is_guarded_) return {{kLoss, losses_of(batch)}};
  const FullBatch full(batch, options_);
  Column losses = std::exchange(is_checked_, true)
                      ? losses_of(full)
                      : check_trace(std::bind_front(&Model::losses_of, this), full, id_, options_.dtype);
  losses.resize(batch.ids.size());
  return {{kLoss, std::move(losses)}};
}

const std::vector<std::string>& Model::adaptations() const { return program_->adaptations(); }

Column Model::losses_of(const Batch& batch) const {
  Column losses;
  program_->attempt(batch, [&] {
    // A copy to a GPU waits for the work that is queued there, so it goes first.
    const at::Tensor targets = program_->targets_of(batch);
    losses = program_->predict(batch).losses(targets);
  });
  return losses;
}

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
