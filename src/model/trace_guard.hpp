#pragma once

#include <string_view>

#include "model/model.hpp"

namespace lockstep {

inline constexpr std::string_view kBakedShapeAdvice =
    "If it was traced at another shape, pass that one as --batch-size and --seq-len, or trace it again.";

/// A trace can have its example's batch size or length baked in, and then give wrong losses of the right
/// shape. So it is shown one shape only: this is a batch, filled up with copies of its windows.
class FullBatch {
 public:
  FullBatch(const Batch& batch, const ModelOptions& options);

  operator Batch() const { return {ids_, targets_, seq_len_}; }

 private:
  std::vector<std::int32_t> ids_;
  std::vector<std::int32_t> targets_;
  std::int64_t seq_len_;
};

/// Refuses a trace unless each token's loss depends on nothing but the tokens up to it. Returns the batch's
/// losses, which it had to compute.
Column check_trace(const std::function<Column(const Batch&)>& losses_of, const Batch& batch,
                   const std::string& id, Dtype dtype);

}  // namespace lockstep
