#pragma once

#include <optional>
#include <string_view>

#include "lockstep/options.hpp"
#include "model/batch.hpp"

namespace lockstep {

inline constexpr std::string_view kBakedShapeAdvice =
    "If it was traced at another shape, pass that one as --batch-size and --seq-len, or trace it again.";

/// A trace can have its example's batch size or length baked in, and then give wrong losses of the right
/// shape. So it is shown one shape only: this is a batch, filled up with copies of its windows.
class FullBatch {
 public:
  FullBatch(const Batch& batch, std::int64_t rows, std::int64_t seq_len);

  operator Batch() const { return {ids_, targets_, seq_len_}; }

 private:
  std::vector<std::int32_t> ids_;
  std::vector<std::int32_t> targets_;
  std::int64_t seq_len_;
};

/// Refuses a trace unless each token's loss depends on nothing but the tokens up to it. It can only sample:
/// the first batch is cut in many places, and now and then a later one in one more.
class TraceGuard {
 public:
  using Losses = std::function<Column(const Batch&)>;

  /// The cuts follow from `seed` and a batch's tokens.
  TraceGuard(std::string id, Dtype dtype, std::string seed)
      : id_(std::move(id)), dtype_(dtype), seed_(std::move(seed)) {}

  /// Returns the batch's losses if it had to compute them.
  std::optional<Column> check(const Losses& losses_of, const Batch& batch);

 private:
  std::string id_;
  Dtype dtype_;
  std::string seed_;
  bool has_passed_ = false;
};

}  // namespace lockstep
