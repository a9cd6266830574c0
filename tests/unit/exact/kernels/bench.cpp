// Times each exact kernel at a model's shapes, and adds them up to the model's speed in version 2.
// Usage: bench_kernels cpu|cuda PATH SHAPE WINDOWS [THREADS [TOKENS]]

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <random>

#include "exact/backend.hpp"
#include "memory.hpp"

namespace {

using namespace lockstep::exact;
using std::int64_t;

struct Shape {
  int64_t seq_len, layers, width, inner, heads, key_heads, head_width, vocabulary;
  bool gated;
  bool norms_heads = false;
};

class Bench {
 public:
  Bench(std::unique_ptr<Backend> backend, bool on_gpu, const Shape& shape, int64_t windows)
      : backend_(std::move(backend)),
        on_gpu_(on_gpu),
        memory_(on_gpu),
        shape_(shape),
        windows_(windows),
        tokens_(windows * shape.seq_len),
        values_(gaussian(std::max(2 * tokens_ * shape.inner, shape.vocabulary * shape.width))),
        out_(memory_.floats(2 * tokens_ * shape.inner)) {}

  void run() {
    const Shape& s = shape_;
    const int64_t mixed = s.heads * s.head_width;
    const int64_t qkv = mixed + 2 * s.key_heads * s.head_width;
    const Prologue norm = {{s.gated ? Norm::Kind::rms : Norm::Kind::layer, values_, values_, 1e-5F}};
    const Prologue gate = {{}, Unary::silu, values_ + tokens_ * s.inner, s.inner};
    layer("qkv", s.width, qkv, norm, 1, nullptr);
    const auto heads = [&](int64_t first) {
      return Heads{values_ + first, s.seq_len * qkv, s.head_width, qkv};
    };
    DigitAttention attention = {{heads(0), heads(mixed), heads((mixed + qkv) / 2), windows_, s.heads,
                                 s.key_heads, s.seq_len, s.head_width, 0.125F},
                                s.head_width};
    if (s.gated)
      attention.query_steps =
          attention.key_steps = {s.norms_heads ? values_ : nullptr, 1e-6F, s.head_width, values_, values_};
    const int64_t operations = 2 * mixed * s.seq_len * tokens_;
    time("(version 1)", 0, operations, [&] { backend_->attention(attention, out_); });
    void* scratch = memory_.allocate(backend_->scratch_bytes(attention));
    time("attention", s.layers, operations, [&] { backend_->digit_attention(attention, scratch, out_); });
    layer("out", mixed, s.width, {}, 1, values_);
    layer("up", s.width, s.inner, norm, s.gated ? 2 : 1, nullptr);
    layer("down", s.inner, s.width, s.gated ? gate : Prologue{{}, Unary::gelu_tanh}, 1, values_);

    const Product product = prepare("head", s.width, s.vocabulary, norm, 1);
    const int64_t* targets = memory_.upload(std::vector<int64_t>(tokens_, 7));
    time("head", 1, 2 * tokens_ * s.width * s.vocabulary,
         [&] { backend_->head_loss(product, targets, out_); });
    std::printf("%s: %.1f ms, %.0f tokens/s\n", backend_->name().c_str(), total_ * 1e3, tokens_ / total_);
  }

 private:
  /// A short run of draws, repeated.
  const float* gaussian(int64_t count) {
    constexpr int64_t kPeriod = 1000003;
    std::vector<float> values(count);
    std::mt19937 engine(1);
    std::normal_distribution<float> normal;
    for (int64_t i = 0; i < count; ++i) values[i] = i < kPeriod ? normal(engine) : values[i - kPeriod];
    return memory_.upload(values);
  }

  Product prepare(const std::string& name, int64_t width, int64_t outputs, const Prologue& prologue,
                  int64_t calls) {
    void* inputs = memory_.allocate(backend_->packed_bytes(Operand::inputs, tokens_, width));
    void* weights = memory_.allocate(backend_->packed_bytes(Operand::weights, outputs, width));
    backend_->pack(Operand::weights, {values_, outputs, width, width}, {}, weights);
    time(name + ": pack", calls, 0, [&] {
      backend_->pack(Operand::inputs, {values_, tokens_, width, width}, prologue, inputs);
    });
    return {{inputs, tokens_, width}, {weights, outputs, width}};
  }

  void layer(const std::string& name, int64_t width, int64_t outputs, const Prologue& prologue,
             int64_t products, const float* residual) {
    Product product = prepare(name, width, outputs, prologue, shape_.layers);
    if (!shape_.gated) product.bias = values_;
    time(name, products * shape_.layers, 2 * tokens_ * width * outputs,
         [&] { backend_->linear(product, residual, out_); });
  }

  /// The best of three rounds. `calls` is how often the model needs the kernel.
  void time(const std::string& name, int64_t calls, int64_t operations, const std::function<void()>& kernel) {
    const int repeats = on_gpu_ ? 8 : 1;
    double best = HUGE_VAL;
    for (int round = 0; round < 3; ++round) {
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < repeats; ++i) kernel();
      memory_.download(out_, 1);
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      best = std::min(best, elapsed.count() / repeats);
    }
    total_ += calls * best;
    std::printf("%-12s %9.3f ms a call %9.2f ms in all", name.c_str(), best * 1e3, calls * best * 1e3);
    if (operations > 0) std::printf(" %9.0f GFLOP/s", operations / best * 1e-9);
    std::printf("\n");
  }

  std::unique_ptr<Backend> backend_;
  bool on_gpu_;
  Memory memory_;
  Shape shape_;
  int64_t windows_;
  int64_t tokens_;
  const float* values_;
  float* out_;
  double total_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::map<std::string, Shape> shapes = {
        {"gpt2", {512, 12, 768, 3072, 12, 12, 64, 50257, false}},
        {"llama-1b", {2048, 16, 2048, 8192, 32, 8, 64, 128256, true}},
        {"llama-8b", {2048, 32, 4096, 14336, 32, 8, 128, 128256, true}},
        {"qwen3-0.6b", {2048, 28, 1024, 3072, 16, 8, 128, 151936, true, true}}};
    const std::vector<std::string> words(argv + 1, argv + argc);
    const bool on_gpu = words.at(0) == "cuda";
    const int threads = words.size() > 4 ? std::max(std::stoi(words[4]), 1) : 1;
    Shape shape = shapes.at(words.at(2));
    if (words.size() > 5) shape.seq_len = std::max(std::stoi(words[5]), 1);
    Bench(on_gpu ? cuda_backend(words.at(1), 0) : cpu_backend(words.at(1), threads), on_gpu, shape,
          std::max(std::stoi(words.at(3)), 1))
        .run();
  } catch (const std::exception& error) {
    std::printf(
        "%s\nUsage: bench_kernels cpu|cuda PATH gpt2|llama-1b|llama-8b|qwen3-0.6b WINDOWS [THREADS "
        "[TOKENS]]\n",
        error.what());
    return 2;
  }
}
