// Cuts each call into tasks for the pool. No sum is ever split between tasks, so the cuts cannot change a
// bit.

#include <algorithm>
#include <utility>

#include "exact/cpu/kernels.hpp"
#include "exact/cpu/pool.hpp"

namespace lockstep::exact::cpu {
namespace {

/// A task of simple steps on about this many floats is worth handing to another thread.
constexpr int64_t kTaskFloats = 16384;
/// With this many tasks each, threads lose little in waiting for the last.
constexpr int64_t kTasksPerThread = 24;
/// The input rows of a task: enough to pay for fetching its weights, and few enough to keep its logits
/// cached.
constexpr int64_t kFewestRows = 48;
constexpr int64_t kMostRows = 528;

/// `count` indices, in pieces of `size`.
struct Split {
  int64_t pieces() const { return divide_up(count, size); }
  Range operator[](int64_t i) const { return {i * size, std::min(count, (i + 1) * size)}; }

  int64_t count;
  int64_t size;
};

/// Merges dimensions that both operands step through evenly, which makes the last as long as it can be.
Broadcast merged(const Broadcast& given) {
  Broadcast result = {given.a, given.b};
  std::ranges::fill(result.shape, 1);
  int to = kMaxRank - 1;
  for (int from = kMaxRank - 1; from >= 0; --from) {
    if (given.shape[from] == 1) continue;
    const bool continues = given.a_strides[from] == result.a_strides[to] * result.shape[to] &&
                           given.b_strides[from] == result.b_strides[to] * result.shape[to];
    if (!continues) {
      if (result.shape[to] != 1) --to;
      result.a_strides[to] = given.a_strides[from];
      result.b_strides[to] = given.b_strides[from];
    }
    result.shape[to] *= given.shape[from];
  }
  return result;
}

class Driver final : public Backend {
 public:
  Driver(std::string name, const PathKernels& kernels, int threads)
      : name_(std::move(name)),
        floats_(kernels.floats),
        product_(kernels.product),
        heads_(kernels.heads),
        pool_(threads) {}

  std::string name() const override { return name_; }

  size_t packed_bytes(Operand operand, int64_t count, int64_t width) const override {
    return divide_up(count, panels(operand).rows) * panels(operand).bytes(width);
  }

  void pack(Operand operand, const Rows& rows, const Prologue& prologue, void* out) override {
    const PanelKernels& panel = panels(operand);
    const Split split = {rows.count, panel.rows};
    const int64_t padded = round_up(rows.width, kRotation);
    // The extra line keeps the rows of a column out of each other's cache sets.
    const int64_t stride = padded + kMaxLanes;
    run(split.pieces(), (panel.rows + kMaxLanes) * stride, [&](int64_t i, float* scratch) {
      const auto [first, last] = split[i];
      for (int64_t row = first; row < last; ++row) {
        float* values = scratch + (row - first) * stride;
        floats_.prologue(rows, row, prologue, values);
        std::fill(values + rows.width, values + padded, 0.0F);
      }
      panel.pack({scratch, last - first, padded, stride}, scratch + panel.rows * stride,
                 static_cast<char*>(out) + i * panel.bytes(rows.width));
    });
  }

  void linear(const Product& product, const float* residual, float* out) override {
    const int64_t stride = product.weights.count;
    const Split weights = {stride, cached_weights(product)};
    const Split inputs = split_inputs(product, weights);
    pool_.run(inputs.pieces() * weights.pieces(), [&](int64_t i, int /*thread*/) {
      const Range rows = inputs[i / weights.pieces()];
      const Range columns = weights[i % weights.pieces()];
      const int64_t at = rows.first * stride + columns.first;
      product_.multiply(product,
                        {rows, columns, residual != nullptr ? residual + at : nullptr, out + at, stride});
    });
  }

  void head_loss(const HeadProduct& product, const int64_t* targets, float* out) override {
    const Split weights = {product.weights.count, kLogitGroup};
    const Split inputs = split_inputs(product, weights);
    const int64_t cached = cached_weights(product);
    const int64_t groups = weights.pieces();
    LogitGroup* summaries = room_for(groups_, product.inputs.count * groups);
    run(inputs.pieces() * groups, inputs.size * kLogitGroup, [&](int64_t i, float* logits) {
      const Range rows = inputs[i / groups];
      const auto [first, last] = weights[i % groups];
      for (int64_t j = first; j < last; j += cached) {
        product_.multiply(
            product, {rows, {j, std::min(last, j + cached)}, nullptr, logits + (j - first), kLogitGroup});
      }
      for (int64_t row = rows.first; row < rows.last; ++row, logits += kLogitGroup) {
        float capped[kLogitGroup];
        if (product.cap > 0)
          floats_.combine(Binary::soft_cap, {logits, 1}, {&product.cap, 0}, last - first, capped);
        const float* group = product.cap > 0 ? capped : logits;
        summaries[row * groups + i % groups] = floats_.summarise(group, last - first);
        // The target's logit waits in the place of its loss.
        if (first <= targets[row] && targets[row] < last) out[row] = group[targets[row] - first];
      }
    });
    each_row(product.inputs.count, groups * kMaxLanes,
             [&](int64_t row) { out[row] = floats_.loss(summaries + row * groups, groups, out[row]); });
  }

  void loss(const Rows& logits, const int64_t* targets, float* out) override {
    const Split split = {logits.width, kLogitGroup};
    const int64_t groups = split.pieces();
    LogitGroup* summaries = room_for(groups_, logits.count * groups);
    each_row(logits.count, logits.width, [&](int64_t i) {
      const float* row = logits.data + i * logits.stride;
      for (int64_t g = 0; g < groups; ++g) {
        summaries[i * groups + g] = floats_.summarise(row + split[g].first, split[g].last - split[g].first);
      }
      out[i] = floats_.loss(summaries + i * groups, groups, row[targets[i]]);
    });
  }

  int64_t band_rows() const override { return product_.inputs.rows; }

  void grouped_linear(const GroupedProduct& product, float* out) override {
    const Split weights = {product.outputs, cached_weights(product)};
    const int64_t most = split_inputs(product, weights).size;
    const auto owner = [&](int64_t row) { return product.owners[row / band_rows()]; };
    std::vector<Range> runs;
    for (int64_t row = 0; row < product.inputs.count; row += band_rows()) {
      if (runs.empty() || owner(row) != owner(row - 1) || row - runs.back().first == most)
        runs.push_back({row});
      runs.back().last = row + band_rows();
    }
    pool_.run(std::ssize(runs) * weights.pieces(), [&](int64_t i, int /*thread*/) {
      const Range rows = runs[i / weights.pieces()];
      const Range columns = weights[i % weights.pieces()];
      product_.multiply(
          product_with(product, owner(rows.first)),
          {rows, columns, nullptr, out + rows.first * product.outputs + columns.first, product.outputs});
    });
  }

  void mix(const Mixture& m, float* out) override {
    each_row(m.tokens, m.count * m.rows.width, [&](int64_t i) { floats_.mix(m, i, out + i * m.rows.width); });
  }

  void compare(const Rows& baseline, const Rows& subject, Divergence* out) override {
    const int64_t groups = divide_up(std::max(baseline.width, subject.width), kLogitGroup);
    run(baseline.count, groups * sizeof(LogitGroup) / sizeof(float), [&](int64_t i, float* scratch) {
      out[i] = floats_.compare(baseline.data + i * baseline.stride, baseline.width,
                               subject.data + i * subject.stride, subject.width, scratch);
    });
  }

  void attention(const Attention& a, float* out) override {
    const int64_t blocks = divide_up(a.tokens, floats_.query_block);
    run(a.batch * a.heads * blocks, kAttentionScratch, [&](int64_t i, float* scratch) {
      // A head's last queries see the most keys, so they start first.
      const int64_t first_query = (blocks - 1 - i % blocks) * floats_.query_block;
      floats_.attend(a, i / blocks / a.heads, i / blocks % a.heads, first_query, scratch, out);
    });
  }

  size_t scratch_bytes(const DigitAttention& a) const override {
    return a.batch * a.key_heads * a.blocks() * heads_.block_bytes(a);
  }

  void digit_attention(const DigitAttention& a, void* packed, float* out) override {
    const auto block_at = [&](int64_t i) { return static_cast<char*>(packed) + i * heads_.block_bytes(a); };
    const Split keys = {a.tokens, kDigitBlock};
    run(a.batch * a.key_heads * a.blocks(), keys.size * a.width, [&](int64_t i, float* scratch) {
      const int64_t batch = i / a.blocks() / a.key_heads;
      const int64_t head = i / a.blocks() % a.key_heads;
      const Range tokens = keys[i % a.blocks()];
      heads_.pack(head_rows(a.keys, batch, head, tokens, a.width, a.key_steps, scratch),
                  head_rows(a.values, batch, head, tokens, a.value_width, {}, nullptr), block_at(i));
    });

    const Split queries = {a.tokens, heads_.query_block};
    const int64_t pieces = queries.pieces();
    run(a.batch * a.heads * pieces, heads_.scratch + queries.size * a.width, [&](int64_t i, float* scratch) {
      const int64_t batch = i / pieces / a.heads;
      const int64_t head = i / pieces % a.heads;
      const Range tokens = queries[pieces - 1 - i % pieces];
      const Rows rows =
          head_rows(a.queries, batch, head, tokens, a.width, a.query_steps, scratch + heads_.scratch);
      heads_.attend(a, {rows, head, tokens.first},
                    block_at(i / pieces / (a.heads / a.key_heads) * a.blocks()), scratch,
                    out + ((batch * a.tokens + tokens.first) * a.heads + head) * a.value_width);
    });
  }

  void matmul(const BatchedProduct& p, float* out) override {
    each_row(p.batch * p.rows, divide_up(p.inner * p.columns, kMaxLanes), [&](int64_t i) {
      floats_.matmul(p.a + i * p.inner, p.b + i / p.rows * p.inner * p.columns, p.inner, p.columns,
                     out + i * p.columns);
    });
  }

  void convolve(const Convolution& c, float* out) override {
    each_row(c.rows.count, c.taps * c.rows.width,
             [&](int64_t i) { floats_.convolve(c, i, out + i * c.rows.width); });
  }

  void delta_rule(const DeltaRule& r, float* out) override {
    const Split columns = {r.value_width, kStateColumns};
    pool_.run(r.batch * r.heads * columns.pieces(), [&](int64_t i, int /*thread*/) {
      const int64_t state = i / columns.pieces();
      floats_.delta_rule(r, state / r.heads, state % r.heads, columns[i % columns.pieces()], out);
    });
  }

  void normalise(const Rows& rows, const Norm& norm, float* out) override {
    each_row(rows.count, rows.width,
             [&](int64_t i) { floats_.prologue(rows, i, {norm}, out + i * rows.width); });
  }

  void softmax(const Rows& rows, float* out) override {
    each_row(rows.count, rows.width, [&](int64_t i) {
      floats_.softmax(rows.data + i * rows.stride, rows.width, out + i * rows.width);
    });
  }

  void sum(const Rows& rows, float divisor, float* out) override {
    each_row(rows.count, rows.width,
             [&](int64_t i) { out[i] = floats_.sum(rows.data + i * rows.stride, rows.width) / divisor; });
  }

  void map(Unary function, const float* in, int64_t count, float* out) override {
    each_piece({count, kTaskFloats}, [&](Range piece) {
      floats_.map(function, in + piece.first, piece.last - piece.first, out + piece.first);
    });
  }

  void combine(Binary function, const Broadcast& given, float* out) override {
    constexpr int kLast = kMaxRank - 1;
    const Broadcast operands = merged(given);
    int64_t count = 1;
    for (const int64_t size : operands.shape) count *= size;
    each_piece({count, kTaskFloats}, [&](Range piece) {
      for (int64_t at = piece.first; at < piece.last;) {
        Strided a = {operands.a, operands.a_strides[kLast]};
        Strided b = {operands.b, operands.b_strides[kLast]};
        for (int64_t axis = kLast, rest = at; rest > 0; rest /= operands.shape[axis--]) {
          a.data += rest % operands.shape[axis] * operands.a_strides[axis];
          b.data += rest % operands.shape[axis] * operands.b_strides[axis];
        }
        const int64_t length = std::min(piece.last - at, operands.shape[kLast] - at % operands.shape[kLast]);
        floats_.combine(function, a, b, length, out + at);
        at += length;
      }
    });
  }

 private:
  struct alignas(64) Line {
    float values[kMaxLanes];
  };

  template <typename T>
  static T* room_for(std::vector<T>& memory, int64_t count) {
    if (std::ssize(memory) < count) memory = std::vector<T>(count);
    return memory.data();
  }

  const PanelKernels& panels(Operand operand) const {
    return operand == Operand::inputs ? product_.inputs : product_.weights;
  }

  /// Some tokens of one head. If they have steps to take, the results are in `scratch`.
  Rows head_rows(const Heads& heads, int64_t batch, int64_t head, Range tokens, int64_t width,
                 const HeadSteps& steps, float* scratch) const {
    const int64_t count = tokens.last - tokens.first;
    if (steps.norm_weight == nullptr && steps.turning == 0)
      return {heads.at(batch, head, tokens.first), count, width, heads.token_stride};
    for (int64_t token = tokens.first; token < tokens.last; ++token)
      floats_.step_head(heads.at(batch, head, token), width, steps, token,
                        scratch + (token - tokens.first) * width);
    return {scratch, count, width, width};
  }

  /// How many rows of weights to multiply at a time: whole panels, and a divisor of kLogitGroup.
  int64_t cached_weights(const Product& product) const {
    int64_t count = kLogitGroup;
    while (count > product_.weights.rows &&
           std::cmp_greater(packed_bytes(Operand::weights, count, product.weights.width),
                            product_.cached_bytes)) {
      count /= 2;
    }
    return count;
  }

  Split split_inputs(const Product& product, const Split& weights) const {
    const int64_t count = product.inputs.count;
    const int64_t wanted = divide_up(kTasksPerThread * pool_.threads(), weights.pieces());
    const int64_t pieces = std::clamp(wanted, divide_up(count, kMostRows), divide_up(count, kFewestRows));
    return {count, round_up(divide_up(count, pieces), product_.inputs.rows)};
  }

  /// Runs `count` tasks, each with `floats` of scratch memory.
  template <typename Body>
  void run(int64_t count, int64_t floats, Body body) {
    const int64_t lines = divide_up(floats, kMaxLanes);
    auto* scratch = reinterpret_cast<float*>(room_for(scratch_, lines * pool_.threads()));
    pool_.run(count, [&](int64_t i, int thread) { body(i, scratch + thread * lines * kMaxLanes); });
  }

  template <typename Body>
  void each_piece(const Split& split, Body body) {
    pool_.run(split.pieces(), [&](int64_t i, int /*thread*/) { body(split[i]); });
  }

  /// A row takes about as long as simple steps on `cost` floats.
  template <typename Body>
  void each_row(int64_t count, int64_t cost, Body body) {
    each_piece({count, divide_up(kTaskFloats, cost)}, [&](Range piece) {
      for (int64_t i = piece.first; i < piece.last; ++i) body(i);
    });
  }

  std::string name_;
  const FloatKernels& floats_;
  const ProductKernels& product_;
  const HeadKernels& heads_;
  std::vector<Line> scratch_;
  std::vector<LogitGroup> groups_;
  Pool pool_;
};

}  // namespace

std::unique_ptr<Backend> make_driver(std::string name, const PathKernels& kernels, int threads) {
  return std::make_unique<Driver>(std::move(name), kernels, threads);
}

}  // namespace lockstep::exact::cpu
