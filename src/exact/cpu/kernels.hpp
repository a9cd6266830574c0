#pragma once

#include "exact/backend.hpp"

/// What passes between the driver, which is compiled for any processor, and the files that are each compiled
/// for one instruction set. A kernel does one piece of a call on one thread, and allocates nothing.
///
/// Those files export constant tables and nothing else. Their code has internal linkage, needs no initialiser
/// and instantiates no function of the standard library, so none of it can run before its path is chosen.
namespace lockstep::exact::cpu {

using std::int64_t;

/// The indices from `first` up to `last`, which is not one of them.
struct Range {
  int64_t first = 0;
  int64_t last = 0;
};

struct Strided {
  const float* data = nullptr;
  int64_t stride = 0;
};

/// No instruction set has more floats in a vector, and a cache line holds this many.
inline constexpr int kMaxLanes = 16;

/// The floats of scratch memory that attend() needs.
inline constexpr int64_t kAttentionScratch = 3 * kKeyBlock * (kMaxHeadWidth + kMaxLanes);

/// The most columns that delta_rule() takes. They stay in the first-level cache.
inline constexpr int kStateColumns = 2 * kMaxLanes;

/// Everything that works on floats. Scratch memory is aligned to 64 bytes.
struct FloatKernels {
  void (*prologue)(const Rows& rows, int64_t row, const Prologue& prologue, float* out);
  void (*softmax)(const float* row, int64_t width, float* out);
  float (*sum)(const float* row, int64_t width);

  /// Of up to kLogitGroup logits.
  LogitGroup (*summarise)(const float* logits, int64_t count);
  float (*loss)(const LogitGroup* groups, int64_t count, float target_logit);
  /// `scratch` has room for a LogitGroup for each group of the wider row.
  Divergence (*compare)(const float* baseline, int64_t baseline_width, const float* subject,
                        int64_t subject_width, float* scratch);

  /// attend() takes this many queries, from a multiple of it on. `out` is that of the whole call.
  int64_t query_block;
  void (*attend)(const Attention& attention, int64_t batch, int64_t head, int64_t first_query, float* scratch,
                 float* out);
  /// One head of one token, after its steps.
  void (*step_head)(const float* head, int64_t width, const HeadSteps& steps, int64_t token, float* out);
  /// One row of a product with the dense matrix `b`.
  void (*matmul)(const float* a, const float* b, int64_t inner, int64_t columns, float* out);

  /// `out` is that of the token, and of the row.
  void (*mix)(const Mixture& mixture, int64_t token, float* out);
  void (*convolve)(const Convolution& convolution, int64_t row, float* out);
  /// `out` is that of the whole call.
  void (*delta_rule)(const DeltaRule& rule, int64_t batch, int64_t head, Range columns, float* out);

  void (*map)(Unary function, const float* in, int64_t count, float* out);
  void (*combine)(Binary function, Strided a, Strided b, int64_t count, float* out);
};

/// Packed rows are kept in panels, each of which holds one side of a tile of the product.
struct PanelKernels {
  int64_t rows;
  /// A multiple of 64.
  int64_t (*bytes)(int64_t width);
  /// Fills one panel from up to `rows` rows, which are padded with zeros to a multiple of kRotation.
  /// `scratch` has room for kMaxLanes such rows.
  void (*pack)(const Rows& rows, float* scratch, char* panel);
};

/// Part of a product. Both ranges start at a panel, and the pointers are to the part's first element.
struct Patch {
  Range inputs;
  Range weights;
  const float* residual = nullptr;
  float* out = nullptr;
  int64_t stride = 0;
};

struct ProductKernels {
  PanelKernels inputs;
  PanelKernels weights;
  void (*multiply)(const Product& product, const Patch& patch);
  /// The most that a patch's weights should take: half the second-level cache of the path's processors.
  int64_t cached_bytes;
};

/// Queries of one head, from the token `first` on.
struct QueryRows {
  Rows rows;
  int64_t head = 0;
  int64_t first = 0;
};

/// Attention in version 2. Queries and keys come to it after their steps.
struct HeadKernels {
  /// attend() takes up to this many queries, from a multiple of it on.
  int64_t query_block;
  /// The floats of scratch memory that attend() needs, a multiple of kMaxLanes.
  int64_t scratch;
  /// A multiple of 64.
  int64_t (*block_bytes)(const DigitAttention& attention);
  /// Fills one block from up to kDigitBlock keys and their values.
  void (*pack)(const Rows& keys, const Rows& values, char* block);
  /// `blocks` are all of the queries' key head, and `out` is the first query's result.
  void (*attend)(const DigitAttention& attention, const QueryRows& queries, const char* blocks,
                 float* scratch, float* out);
};

// Each exists only on its own architecture.
extern const FloatKernels kAvx512Floats, kAvx2Floats, kNeonFloats;
extern const ProductKernels kAmxProduct, kAvx512VnniProduct, kAvxVnniProduct, kAvx2Product, kNeonProduct;
extern const HeadKernels kAmxHeads, kAvx512VnniHeads, kAvxVnniHeads, kAvx2Heads, kNeonHeads;

struct PathKernels {
  const FloatKernels& floats;
  const ProductKernels& product;
  const HeadKernels& heads;
};

/// The back end that shares these kernels' work out among threads.
std::unique_ptr<Backend> make_driver(std::string name, const PathKernels& kernels, int threads);

}  // namespace lockstep::exact::cpu
