#include "cases.hpp"

#include <algorithm>

#include "draws.hpp"

using namespace lockstep::exact;
using std::int64_t;

namespace {

/// Rows with a gap after each, or none. The gaps are often odd, so that rows are not aligned.
Rows draw_rows(Draws& draws, Memory& memory, int64_t count, int64_t width, bool awkward) {
  const int64_t stride = width + draws.one_of<int64_t>({0, 0, 3, 8});
  std::vector<float> values = draws.rows(count, stride, awkward);
  values.resize((count - 1) * stride + width);
  return {memory.upload(values), count, width, stride};
}

const float* optional_normals(Draws& draws, Memory& memory, int64_t count) {
  return draws.chance(3) ? nullptr : memory.upload(draws.normals(count));
}

Norm draw_norm(Draws& draws, Memory& memory, int64_t width) {
  return {draws.one_of({Norm::Kind::layer, Norm::Kind::rms}), optional_normals(draws, memory, width),
          optional_normals(draws, memory, width), draws.one_of({1e-5F, 1e-6F, 0.0F})};
}

std::vector<int64_t> draw_targets(Draws& draws, int64_t count, int64_t vocabulary) {
  std::vector<int64_t> targets(count);
  for (int64_t& target : targets)
    target = draws.chance(4) ? vocabulary - 1 : draws.between(0, vocabulary - 1);
  return targets;
}

/// The operands of a product, before packing.
struct Operands {
  Operands(Draws& draws, Memory& memory, int seed, bool awkward_weights) : memory(&memory) {
    // The first shapes cross every tile size and reach the widest row. The rest are small and odd.
    constexpr int64_t fixed[][3] = {{1, 1, 1},       {260, 768, 300}, {9, kMaxNarrowWidth, 40},
                                    {131, 3072, 67}, {515, 64, 1100}, {20, 1100, 129},
                                    {4200, 70, 530}};
    const auto size = [&](int axis, int64_t most) {
      return seed < std::ssize(fixed) ? fixed[seed][axis] : draws.between(1, most);
    };
    const int64_t count = size(0, 70);
    const int64_t width = size(1, 400);
    const int64_t outputs = size(2, 280);
    inputs = draw_rows(draws, memory, count, width, true);
    weights = draw_rows(draws, memory, outputs, width, awkward_weights);
    bias = optional_normals(draws, memory, outputs);
    if (seed % 2 == 1) prologue.norm = draw_norm(draws, memory, width);
    if (seed % 3 == 0)
      prologue.activation = static_cast<Unary>(draws.between(0, static_cast<int>(kLastActivation)));
    if (seed % 4 == 3) {
      const Rows times = draw_rows(draws, memory, count, width, false);
      prologue.times = times.data;
      prologue.times_stride = times.stride;
    }
  }

  Product pack(Backend& backend) const {
    void* digits = memory->allocate(backend.packed_bytes(Operand::inputs, inputs.count, inputs.width));
    backend.pack(Operand::inputs, inputs, prologue, digits);
    const Packed whole{memory->allocate(backend.packed_bytes(Operand::weights, weights.count, weights.width)),
                       weights.count, weights.width};
    constexpr int64_t kPiece = int64_t{2} * kLogitGroup;
    for (int64_t first = 0; first < weights.count; first += kPiece) {
      backend.pack_part({weights.data + first * weights.stride, std::min(kPiece, weights.count - first),
                         weights.width, weights.stride},
                        first, whole);
    }
    return {{digits, inputs.count, inputs.width}, whole, bias};
  }

  Memory* memory;
  Rows inputs;
  Rows weights;
  Prologue prologue;
  const float* bias = nullptr;
};

/// Makes a Call of `kernel(backend, out)`, which writes `count` results.
template <typename Kernel>
Call call(Memory& memory, int64_t count, Kernel kernel) {
  return [out = memory.floats(count), count, kernel](Backend& backend) {
    kernel(backend, out);
    return std::pair<const float*, size_t>(out, count);
  };
}

Call linear(int seed, Memory& memory) {
  Draws draws(seed);
  const Operands operands(draws, memory, seed, true);
  const int64_t count = operands.inputs.count * operands.weights.count;
  const float* residual = optional_normals(draws, memory, count);
  return call(memory, count,
              [=](Backend& backend, float* out) { backend.linear(operands.pack(backend), residual, out); });
}

/// Every product has the largest magnitude and one sign.
template <int64_t Widest>
Call saturated_linear(int seed, Memory& memory) {
  const int64_t width = seed % 2 == 0 ? Widest : 192;
  Draws draws(seed);
  Operands operands(draws, memory, 0, false);
  const auto flat = [&](int64_t count, float sign) {
    std::vector<float> values(count * width);
    // All blocks but the first are a little smaller, so that their lower digits are not zero.
    for (size_t i = 0; i < values.size(); i += kRotation)
      values[i] = sign * static_cast<float>(i % width == 0 ? 4096 : draws.between(4060, 4096));
    return Rows{memory.upload(values), count, width, width};
  };
  operands.inputs = flat(7, 1);
  operands.weights = flat(19, seed < 2 ? 1 : -1);
  operands.prologue = {};
  operands.bias = nullptr;
  return call(memory, 7 * 19,
              [=](Backend& backend, float* out) { backend.linear(operands.pack(backend), nullptr, out); });
}

template <bool Capped>
Call head_loss(int seed, Memory& memory) {
  Draws draws(seed + 100);
  const Operands operands(draws, memory, seed, seed % 7 == 6);
  const int64_t* targets = memory.upload(draw_targets(draws, operands.inputs.count, operands.weights.count));
  const float cap = Capped ? draws.one_of({30.0F, 1.5F}) : 0;
  return call(memory, operands.inputs.count, [=](Backend& backend, float* out) {
    backend.head_loss({operands.pack(backend), cap}, targets, out);
  });
}

Rows draw_any_rows(Draws& draws, Memory& memory, int seed) {
  const int64_t count = draws.between(1, 40);
  return draw_rows(draws, memory, count, seed == 0 ? 50257 : seed == 1 ? 1 : draws.between(2, 1200), true);
}

Call loss(int seed, Memory& memory) {
  Draws draws(seed + 200);
  const Rows rows = draw_any_rows(draws, memory, seed);
  const int64_t* targets = memory.upload(draw_targets(draws, rows.count, rows.width));
  return call(memory, rows.count, [=](Backend& backend, float* out) { backend.loss(rows, targets, out); });
}

/// The subject is the baseline, or near it, or unlike it. Some have other widths, ties or masked ids.
Call compare(int seed, Memory& memory) {
  Draws draws(seed + 1000);
  const int64_t count = draws.between(1, 24);
  const int64_t shared = seed < 2 ? 70001 : seed == 2 ? 1 : draws.between(2, 1200);
  const int64_t extra = seed % 3 == 1 ? draws.between(1, 300) : 0;
  const int64_t stride = shared + extra + draws.between(0, 3);
  std::vector<float> baseline = draws.rows(count, stride, seed % 4 == 3);
  std::vector<float> subject = draws.rows(count, stride, seed % 8 == 5);
  for (int64_t row = 0; row < count; ++row) {
    const float spread = draws.one_of({1.0F, 4.0F, 32.0F});
    const float noise = draws.one_of({0.0F, 0x1p-12F, 0.25F, 16.0F});
    const bool has_ties = draws.chance(3);
    const bool has_masks = draws.chance(5);
    for (int64_t i = row * stride; i < (row + 1) * stride; ++i) {
      baseline[i] = (has_ties ? std::floor(baseline[i]) : baseline[i]) * spread;
      subject[i] = baseline[i] + noise * (has_ties ? std::floor(subject[i]) : subject[i]);
      if (has_masks && draws.chance(50)) baseline[i] = -HUGE_VALF;
      if (has_masks && draws.chance(2000)) subject[i] = -HUGE_VALF;
    }
  }
  const Rows a = {memory.upload(baseline), count, shared + (seed % 2 == 0 ? extra : 0), stride};
  const Rows b = {memory.upload(subject), count, shared + (seed % 2 == 1 ? extra : 0), stride};
  return call(memory, 3 * count, [=](Backend& backend, float* out) {
    backend.compare(a, b, reinterpret_cast<Divergence*>(out));
  });
}

Call attention(int seed, Memory& memory) {
  Draws draws(seed + 300);
  constexpr int64_t widths[] = {64, 128, 16, 256, 80, 1, 37, 64};
  Attention a{.batch = draws.between(1, 2), .key_heads = draws.between(1, 2), .width = widths[seed % 8]};
  a.heads = a.key_heads * draws.between(1, 3);
  a.tokens = seed == 0 ? 320 : seed == 7 ? 1 : draws.between(2, 200);
  a.scale = draws.one_of({0.125F, 1.0F, 0.3F, -0.25F});
  const auto draw_heads = [&](int64_t heads) {
    const int64_t stride = a.width + draws.one_of<int64_t>({0, 0, 0, 1});
    std::vector<float> values = draws.rows(a.batch * a.tokens * heads, stride, false);
    // An awkward value spoils the tokens from its own on, and must leave the earlier ones alone.
    for (int i = 0; seed % 3 == 2 && i < 3; ++i) {
      const float value = draws.one_of({NAN, HUGE_VALF, -FLT_MAX, 1e-42F, 1e4F});
      values[draws.between(0, std::ssize(values) - 1)] = value;
    }
    const float* data = memory.upload(values);
    return draws.chance(2) ? Heads{data, a.tokens * heads * stride, stride, heads * stride}
                           : Heads{data, a.tokens * heads * stride, a.tokens * stride, stride};
  };
  a.queries = draw_heads(a.heads);
  a.keys = draw_heads(a.key_heads);
  a.values = draw_heads(a.key_heads);
  return call(memory, a.batch * a.tokens * a.heads * a.width,
              [=](Backend& backend, float* out) { backend.attention(a, out); });
}

/// Past the widest row of version 1, with each kind of step before it.
Call wide_linear(int seed, Memory& memory) {
  Draws draws(seed + 1100);
  const int64_t width = seed == 0   ? kMaxWidth
                        : seed == 1 ? kMaxNarrowWidth + 1
                                    : draws.between(kMaxNarrowWidth, kMaxWidth);
  Operands operands(draws, memory, 0, false);
  operands.inputs = draw_rows(draws, memory, 5, width, true);
  operands.weights = draw_rows(draws, memory, 9, width, true);
  operands.prologue = {seed % 2 == 1 ? draw_norm(draws, memory, width) : Norm(), static_cast<Unary>(seed)};
  operands.bias = nullptr;
  return call(memory, 5 * 9,
              [=](Backend& backend, float* out) { backend.linear(operands.pack(backend), nullptr, out); });
}

/// Rows as a model has them, of whole and aligned quads, for which a GPU has kernels of their own. The first
/// shapes give each of its multiprocessors several tiles.
template <bool IsHead>
Call aligned_product(int seed, Memory& memory) {
  Draws draws(seed + 1500);
  const int64_t count = seed == 0 ? 2500 : draws.between(1, 40);
  const int64_t width = seed == 0 ? 68 : seed < 4 ? 16384 + 4 * (seed - 2) : 4 * draws.between(1, 40 * seed);
  const int64_t outputs = seed == 0 ? 2700 : 4 * draws.between(1, 40);
  const auto dense = [&](int64_t rows, bool awkward) {
    return Rows{memory.upload(draws.rows(rows, width, awkward)), rows, width, width};
  };
  Operands operands(draws, memory, 0, false);
  operands.inputs = dense(count, true);
  operands.weights = dense(outputs, false);
  operands.bias = optional_normals(draws, memory, outputs);
  operands.prologue = {};
  if (seed % 2 == 1) {
    operands.prologue.norm = draw_norm(draws, memory, width);
  } else {
    operands.prologue = {
        {}, static_cast<Unary>(seed / 2 % 5), seed % 4 == 2 ? dense(count, false).data : nullptr, width};
  }
  const float* residual = optional_normals(draws, memory, count * outputs);
  const int64_t* targets = memory.upload(draw_targets(draws, count, outputs));
  return call(memory, IsHead ? count : count * outputs, [=](Backend& backend, float* out) {
    IsHead ? backend.head_loss({operands.pack(backend)}, targets, out)
           : backend.linear(operands.pack(backend), residual, out);
  });
}

template <typename Sizes>
Heads draw_heads(Draws& draws, Memory& memory, const Sizes& a, int64_t heads, int64_t width, int seed) {
  const int64_t stride = width + draws.one_of<int64_t>({0, 0, 0, 1});
  std::vector<float> values = draws.rows(a.batch * a.tokens * heads, stride, false);
  // Rows of one value have the largest digit sums, and an outlier leaves its row the whole range.
  if (seed % 5 == 3) std::ranges::fill(values, draws.one_of({1.7F, -1.7F}));
  for (size_t i = 0; seed % 5 == 4 && i < values.size(); i += stride) values[i] *= 64;
  for (int i = 0; seed % 3 == 2 && i < 4; ++i) {
    const auto kind = static_cast<Draws::Kind>(draws.between(0, Draws::kKinds - 1));
    const int64_t row = draws.between(0, a.batch * a.tokens * heads - 1);
    for (int64_t k = 0; k < width; ++k) values[row * stride + k] = draws.value(kind, k, width);
  }
  const float* data = memory.upload(values);
  return draws.chance(2) ? Heads{data, a.tokens * heads * stride, stride, heads * stride}
                         : Heads{data, a.tokens * heads * stride, a.tokens * stride, stride};
}

HeadSteps draw_head_steps(Draws& draws, Memory& memory, const Attention& a) {
  HeadSteps steps;
  if (draws.chance(2)) steps = {memory.upload(draws.normals(a.width)), draws.one_of({1e-6F, 0.0F})};
  steps.turning = draws.one_of<int64_t>({0, a.width / 2, a.width / 2, draws.between(0, a.width / 2)}) * 2;
  if (steps.turning == 0) return steps;
  steps.cosines = memory.upload(draws.normals(a.tokens * steps.turning));
  steps.sines = memory.upload(draws.normals(a.tokens * steps.turning));
  return steps;
}

Call digit_attention(int seed, Memory& memory) {
  Draws draws(seed + 1200);
  constexpr int64_t widths[][2] = {{64, 64}, {128, 128}, {16, 16},   {256, 256}, {80, 80}, {1, 1},
                                   {37, 91}, {192, 128}, {512, 512}, {64, 200},  {128, 7}};
  DigitAttention a;
  a.width = widths[seed % 11][0];
  a.value_width = widths[seed % 11][1];
  const bool is_wide = a.width + a.value_width > 256;
  // The first two have more jobs than a GPU has multiprocessors, and more blocks than its ring has slots.
  a.batch = seed < 2 ? 3 : draws.between(1, 2);
  a.key_heads = is_wide ? 1 : seed < 2 ? 3 : draws.between(1, 2);
  a.heads = a.key_heads * (seed < 2 ? 4 : draws.between(1, 3));
  a.tokens = seed < 2 ? 512 : seed == 11 ? 1 : seed == 12 ? 1100 : draws.between(2, is_wide ? 300 : 450);
  a.scale = draws.one_of({0.125F, 0.01F, 1.0F, -0.25F});
  a.queries = draw_heads(draws, memory, a, a.heads, a.width, seed);
  a.keys = draw_heads(draws, memory, a, a.key_heads, a.width, seed);
  a.values = draw_heads(draws, memory, a, a.key_heads, a.value_width, seed);
  if (seed >= 11 && draws.chance(2)) a.window = draws.one_of<int64_t>({1, 128, 256, draws.between(2, 300)});
  if (seed >= 11 && draws.chance(3)) a.cap = draws.one_of({50.0F, 1.5F});
  if (seed >= 11 && draws.chance(3)) a.sinks = memory.upload(draws.rows(a.heads, 1, true));
  if (seed % 2 == 1) {
    a.query_steps = draw_head_steps(draws, memory, a);
    a.key_steps = draw_head_steps(draws, memory, a);
  }
  return call(memory, a.batch * a.tokens * a.heads * a.value_width,
              [a, &memory](Backend& backend, float* out) {
                backend.digit_attention(a, memory.allocate(backend.scratch_bytes(a)), out);
              });
}

/// Rows are picked into each back end's own bands, multiplied, and mixed. Some experts get no row.
Call experts(int seed, Memory& memory) {
  Draws draws(seed + 1300);
  // The first has more tiles than a GPU has multiprocessors, and more bands than share its cache.
  const int64_t tokens = seed == 0 ? 1500 : seed == 1 ? 1 : draws.between(2, 200);
  const int64_t outputs = seed == 0 ? 700 : seed == 2 ? 256 : draws.between(1, 280);
  const int64_t width = seed == 0 ? 70 : draws.between(1, 400);
  const int64_t experts = seed == 0 ? 5 : draws.between(1, 9);
  const int64_t count = seed == 0 ? 2 : draws.between(1, 5);
  const Rows inputs = draw_rows(draws, memory, tokens, width, true);
  const Rows weights = draw_rows(draws, memory, experts * outputs, width, seed % 4 == 3);
  const float* bias = optional_normals(draws, memory, experts * outputs);
  const float* shares = memory.upload(draws.rows(tokens, count, seed % 4 == 2));
  std::vector<std::vector<int64_t>> choices(experts);
  const int64_t spacing = draws.between(1, 2);
  for (int64_t i = 0; i < tokens * count; ++i)
    choices[draws.between(0, experts - 1) / spacing * spacing].push_back(i);

  return call(memory, tokens * outputs, [=, &memory](Backend& backend, float* out) {
    std::vector<int64_t> picks;
    std::vector<int64_t> owners;
    std::vector<int64_t> slots(tokens * count);
    GroupedProduct product = {{.bias = bias}, outputs};
    const int64_t rows = product.first_row(experts);
    product.weights = {memory.allocate(backend.packed_bytes(Operand::weights, rows, width)), rows, width};
    for (int64_t e = 0; e < experts; ++e) {
      backend.pack_part({weights.data + e * outputs * weights.stride, outputs, width, weights.stride},
                        product.first_row(e), product.weights);
      for (const int64_t choice : choices[e]) {
        slots[choice] = std::ssize(picks);
        picks.push_back(choice / count);
      }
      picks.resize(round_up(std::ssize(picks), backend.band_rows()));
      owners.resize(picks.size() / backend.band_rows(), e);
    }
    const int64_t picked = std::ssize(picks);
    void* digits = memory.allocate(backend.packed_bytes(Operand::inputs, picked, width));
    backend.pack(Operand::inputs, {inputs.data, picked, width, inputs.stride},
                 {.picks = memory.upload(picks)}, digits);
    product.inputs = {digits, picked, width};
    product.owners = memory.upload(owners);
    float* results = memory.floats(picked * outputs);
    backend.grouped_linear(product, results);
    backend.mix({{results, picked, outputs, outputs}, memory.upload(slots), shares, tokens, count}, out);
  });
}

Call convolve(int seed, Memory& memory) {
  Draws draws(seed + 1400);
  Convolution c = {.tokens = seed == 1 ? 1 : draws.between(2, 40),
                   .taps = seed < 2 ? 4 : draws.between(1, 6)};
  const int64_t count = draws.between(1, 3) * c.tokens;
  c.rows = draw_rows(draws, memory, count, seed == 0 ? 1536 : draws.between(1, 700), seed % 2 == 1);
  c.weights = memory.upload(draws.normals(c.taps * c.rows.width));
  return call(memory, count * c.rows.width, [=](Backend& backend, float* out) { backend.convolve(c, out); });
}

Call delta_rule(int seed, Memory& memory) {
  Draws draws(seed + 1500);
  constexpr int64_t widths[][2] = {{128, 128}, {16, 16}, {1, 1}, {37, 91}, {96, 200}, {127, 3}, {128, 65}};
  DeltaRule r = {.batch = draws.between(1, 2),
                 .key_heads = draws.between(1, 2),
                 .tokens = seed == 0   ? 96
                           : seed == 7 ? 1
                                       : draws.between(2, 100),
                 .key_width = widths[seed % 7][0],
                 .value_width = widths[seed % 7][1]};
  r.heads = r.key_heads * draws.between(1, 3);
  r.queries = draw_heads(draws, memory, r, r.key_heads, r.key_width, seed);
  r.keys = draw_heads(draws, memory, r, r.key_heads, r.key_width, seed);
  r.values = draw_heads(draws, memory, r, r.heads, r.value_width, seed);
  std::vector<float> log_decays = draws.normals(r.batch * r.tokens * r.heads);
  std::vector<float> betas = draws.normals(std::ssize(log_decays));
  // The largest leaves a state subnormal, or nothing of it.
  for (float& value : log_decays)
    value = std::fabs(value) * draws.one_of({-0x1p-10F, -0.125F, -0.125F, -64.0F});
  for (float& value : betas) value = std::fabs(value) * 0.25F;
  if (seed % 6 == 4) log_decays[log_decays.size() / 2] = draws.one_of({NAN, -HUGE_VALF});
  r.log_decays = memory.upload(log_decays);
  r.betas = memory.upload(betas);
  return call(memory, std::ssize(betas) * r.value_width,
              [=](Backend& backend, float* out) { backend.delta_rule(r, out); });
}

Call matmul(int seed, Memory& memory) {
  Draws draws(seed + 400);
  BatchedProduct p{.batch = draws.between(1, 3),
                   .rows = draws.between(1, 70),
                   .inner = draws.between(1, 130),
                   .columns = draws.between(1, 150)};
  p.a = memory.upload(draws.rows(p.batch * p.rows, p.inner, true));
  p.b = memory.upload(draws.rows(p.batch * p.inner, p.columns, seed % 4 == 0));
  return call(memory, p.batch * p.rows * p.columns,
              [=](Backend& backend, float* out) { backend.matmul(p, out); });
}

Call normalise(int seed, Memory& memory) {
  Draws draws(seed + 500);
  const Rows rows = draw_any_rows(draws, memory, seed);
  const Norm norm = draw_norm(draws, memory, rows.width);
  return call(memory, rows.count * rows.width,
              [=](Backend& backend, float* out) { backend.normalise(rows, norm, out); });
}

Call softmax(int seed, Memory& memory) {
  Draws draws(seed + 600);
  const Rows rows = draw_any_rows(draws, memory, seed);
  return call(memory, rows.count * rows.width,
              [=](Backend& backend, float* out) { backend.softmax(rows, out); });
}

Call sum(int seed, Memory& memory) {
  Draws draws(seed + 700);
  const Rows rows = draw_any_rows(draws, memory, seed);
  return call(memory, rows.count,
              [=](Backend& backend, float* out) { backend.sum(rows, static_cast<float>(rows.width), out); });
}

template <Unary First>
Call map(int seed, Memory& memory) {
  seed += static_cast<int>(First);
  Draws draws(seed + 800);
  std::vector<float> values = draws.rows(211, 47, true);
  for (int i = -6400; i <= 6400; ++i) values.push_back(static_cast<float>(i) / 64);
  const float* in = memory.upload(values);
  const int64_t count = std::ssize(values);
  return call(memory, count,
              [=](Backend& backend, float* out) { backend.map(static_cast<Unary>(seed), in, count, out); });
}

template <Binary First, Binary Last>
Call combine(int seed, Memory& memory) {
  Draws draws(seed + 900);
  Broadcast operands;
  int64_t count = operands.shape[kMaxRank - 1] = seed % 3 == 0 ? 64 : draws.between(1, 70);
  for (int axis = 0; axis < kMaxRank - 1; ++axis) count *= operands.shape[axis] = draws.between(1, 4);
  const auto draw_operand = [&](int64_t* strides) {
    int64_t size = 1;
    for (int axis = kMaxRank - 1; axis >= 0; --axis) {
      strides[axis] = size * draws.one_of<int64_t>({0, 1, 1, 1, 2});
      size += strides[axis] * (operands.shape[axis] - 1);
    }
    std::vector<float> values = draws.rows(divide_up(size, 5), 5, true);
    for (float& value : values) value = draws.chance(8) ? static_cast<float>(draws.between(-3, 3)) : value;
    values.resize(size);
    return memory.upload(values);
  };
  operands.a = draw_operand(operands.a_strides);
  operands.b = draw_operand(operands.b_strides);
  const auto function = static_cast<Binary>(static_cast<int>(First) +
                                            seed % (static_cast<int>(Last) - static_cast<int>(First) + 1));
  return call(memory, count, [=](Backend& backend, float* out) { backend.combine(function, operands, out); });
}

}  // namespace

const std::vector<Family>& families() {
  static const std::vector<Family> all = {
      {"linear", 40, linear},
      {"saturated_linear", 4, saturated_linear<kMaxNarrowWidth>},
      {"head_loss", 21, head_loss<false>},
      {"loss", 12, loss},
      {"attention", 24, attention},
      {"matmul", 12, matmul},
      {"normalise", 16, normalise},
      {"softmax", 10, softmax},
      {"sum", 10, sum},
      {"map", static_cast<int>(Unary::abs) + 1, map<Unary::identity>},
      {"combine", 30, combine<Binary::add, Binary::pow>, 0xe6bf2d8cd67ced35},
      {"compare", 30, compare, 0xab3113b223f2231d},
      {"wide_linear", 5, wide_linear},
      {"saturated_wide_linear", 4, saturated_linear<kMaxWidth>},
      {"digit_attention", 55, digit_attention, 0x9281d75200422d62},
      {"softplus", 1, map<Unary::softplus>},
      {"combine_with_limit", 12, combine<Binary::soft_cap, Binary::clamped_up>},
      {"capped_head_loss", 14, head_loss<true>},
      {"experts", 16, experts},
      {"convolve", 12, convolve},
      {"delta_rule", 18, delta_rule, 0x1698ef5f9d59da00},
      {"aligned_linear", 20, aligned_product<false>, 0, true},
      {"aligned_head_loss", 2, aligned_product<true>, 0, true}};
  return all;
}
