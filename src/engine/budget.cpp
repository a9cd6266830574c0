#include "engine/budget.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "runtime/memory.hpp"

namespace lockstep {
namespace {

/// The batches that take far longer to go through a layer than the layer takes to load. Both times grow with
/// the layer's size, so this does not depend on the model. More would only put more work at risk from a kill.
std::int64_t ample_stretch(const ModelOptions& options) {
  const std::int64_t tokens = options.device.kind == Device::Kind::cuda ? 1 << 17 : 1 << 12;
  return std::max<std::int64_t>(tokens / (options.batch_size * options.seq_len), 1);
}

}  // namespace

MemoryBudget::MemoryBudget(std::optional<std::int64_t> given, const ModelSource& baseline,
                           const ModelOptions& options, bool compares)
    : is_given_(given.has_value()),
      compares_(compares),
      total_(given ? *given : usable_memory(options.device)) {
  if (!compares) return;
  reserved_ =
      baseline.blueprint ? footprint(baseline, options).head() : std::ssize(baseline.files.front()->bytes());
}

bool MemoryBudget::is_tight_for(const ModelSource& source, const ModelOptions& options,
                                std::int64_t windows) const {
  if (!is_given_ || !stretch(source, options)) return false;
  const std::int64_t batches = (windows + options.batch_size - 1) / options.batch_size;
  return footprint(source, options).streamed(std::min(ample_stretch(options), batches)) + reserved_ > total_;
}

void MemoryBudget::check(const ModelSource& source, const ModelOptions& options) const {
  if (!is_given_) return;
  if (!source.blueprint) {
    throw bad_input("{} is a TorchScript file, which cannot be held to --device-memory. Leave the flag out.",
                    source.id);
  }
  const Footprint sizes = footprint(source, options);
  const std::int64_t least = std::min(sizes.whole(), sizes.streamed(1)) + reserved_;
  if (least <= total_) return;
  throw bad_input(
      "{} needs about {} even a layer at a time, and --device-memory is {}. Raise it, or lower {}--seq-len.",
      source.id, size_text(least), size_text(total_), options.batch_size > 1 ? "--batch-size or " : "");
}

std::optional<std::int64_t> MemoryBudget::stretch(const ModelSource& source,
                                                  const ModelOptions& options) const {
  if (!source.blueprint) return std::nullopt;
  const Footprint sizes = footprint(source, options);
  if (sizes.whole() + reserved_ <= total_) return std::nullopt;
  // An estimate alone refuses nothing: the device says if even one batch is too much.
  return std::clamp<std::int64_t>(sizes.longest_stretch(total_ - reserved_), 1, ample_stretch(options));
}

std::string MemoryBudget::explain(const ModelSource& source, const ModelOptions& options) const {
  return fmt::format(
      "{} would take about {} on {}, and {}. It runs a layer at a time, on up to {} at once. No result "
      "changes.",
      source.id, size_text(footprint(source, options).whole() + reserved_), options.device.name(),
      is_given_ ? "--device-memory is " + size_text(total_) : "there is room for " + size_text(total_),
      counted(options.stretch.value() * options.batch_size, "window"));
}

Footprint MemoryBudget::footprint(const ModelSource& source, const ModelOptions& options) const {
  return {source.blueprint.value(), options, compares_};
}

}  // namespace lockstep
