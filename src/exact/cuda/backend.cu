#include <algorithm>
#include <stdexcept>

#include "exact/cuda/packed_heads.cuh"
#include "exact/cuda/product.cuh"
#include "exact/narrow.hpp"
#include "lockstep/error.hpp"

namespace lockstep::exact {
namespace cuda {

void check(cudaError_t status) {
  // LibTorch's words, so that its failures and ours are explained by the same code.
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA error: ") + cudaGetErrorString(status));
}

namespace {

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

__global__ void empty_kernel() {}

/// Keeps the memory for groups of logits from one call to the next.
class LogitWork {
 public:
  explicit LogitWork(int device) : device_(device) {}

  /// Has `summarise` fill in the groups of a slice of the rows at a time, which keeps the scratch memory
  /// small.
  template <typename Summarise>
  void losses(int64_t count, int64_t vocabulary, float* out, Summarise summarise) {
    constexpr int64_t kSliceRows = 32 * kTileRows;
    check(cudaSetDevice(device_));
    const int64_t groups = divide_up(vocabulary, kLogitGroup);
    const int64_t slice = std::min(count, kSliceRows);
    LogitGroup* memory = scratch(slice * (groups + 1));
    const LogitSummary summary = {memory, reinterpret_cast<float*>(memory + slice * groups)};
    for (int64_t first = 0; first < count; first += slice) {
      const int64_t rows = std::min(slice, count - first);
      summarise(static_cast<int>(first), static_cast<int>(rows), summary);
      finish_losses(summary, rows, groups, out + first);
    }
  }

  template <typename Value>
  void losses(const RowsOf<Value>& logits, const int64_t* targets, float* out) {
    losses(logits.count, logits.width, out, [&](int first, int rows, const LogitSummary& summary) {
      summarise_logits<Value>({logits.data + first * logits.stride, rows, logits.width, logits.stride},
                              targets + first, summary);
    });
  }

  LogitGroup* scratch(int64_t count) {
    if (count > scratch_count_) {
      LogitGroup* larger = nullptr;
      check(cudaMalloc(&larger, count * sizeof(LogitGroup)));
      scratch_.reset(larger);  // cudaFree waits for the kernels that use the old one.
      scratch_count_ = count;
    }
    return scratch_.get();
  }

 private:
  int device_;
  std::unique_ptr<LogitGroup, cudaError_t (*)(void*)> scratch_{nullptr, cudaFree};
  int64_t scratch_count_ = 0;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::string path, int device)
      : path_(std::move(path)),
        hopper_(path_ == "wgmma"),
        device_(device),
        multiprocessors_(attribute(cudaDevAttrMultiProcessorCount, device)) {}

  std::string name() const override { return path_; }

  size_t packed_bytes(Operand /*operand*/, int64_t count, int64_t width) const override {
    return Tiles::bytes(count, width);
  }

  void pack(Operand operand, const Rows& rows, const Prologue& prologue, void* out) override {
    run(cuda::pack, operand, rows, prologue, Packed{out, rows.count, rows.width}, int64_t{0});
  }

  void pack_part(const Rows& rows, int64_t first, const Packed& whole) override {
    run(cuda::pack, Operand::weights, rows, Prologue(), whole, first);
  }

  void linear(const Product& product, const float* residual, float* out) override {
    check(cudaSetDevice(device_));
    multiply(Factors{Tiles(product.inputs), Tiles(product.weights), product.bias},
             StoreOutputs{residual, out});
  }

  void head_loss(const HeadProduct& product, const int64_t* targets, float* out) override {
    logits_.losses(product.inputs.count, product.weights.count, out,
                   [&](int first, int rows, const LogitSummary& summary) {
                     const Factors factors = {Tiles(product.inputs).slice(first, rows),
                                              Tiles(product.weights), product.bias};
                     product.cap > 0
                         ? multiply(factors, SummariseLogits<true>{targets + first, summary, product.cap})
                         : multiply(factors, SummariseLogits<false>{targets + first, summary});
                   });
  }

  void loss(const Rows& logits, const int64_t* targets, float* out) override {
    logits_.losses(logits, targets, out);
  }

  int64_t band_rows() const override { return kTileRows; }

  void grouped_linear(const GroupedProduct& product, float* out) override {
    check(cudaSetDevice(device_));
    const Tiles first_expert = Tiles(product.weights).slice(0, static_cast<int>(product.outputs));
    multiply(GroupedFactors{{Tiles(product.inputs), first_expert, product.bias}, product.owners},
             StoreOutputs{nullptr, out});
  }

  void mix(const Mixture& mixture, float* out) override { run(cuda::mix, mixture, out); }

  void compare(const Rows& baseline, const Rows& subject, Divergence* out) override {
    check(cudaSetDevice(device_));
    const int64_t groups = divide_up(std::max(baseline.width, subject.width), kLogitGroup);
    cuda::compare(baseline, subject, logits_.scratch(baseline.count * groups), out);
  }

  void attention(const Attention& attention, float* out) override {
    run(cuda::attention, attention, hopper_, out);
  }

  size_t scratch_bytes(const DigitAttention& attention) const override {
    return PackedHeads(attention, nullptr).bytes();
  }

  void digit_attention(const DigitAttention& attention, void* scratch, float* out) override {
    const PackedHeads packed(attention, scratch);
    run(pack_heads, attention, packed);
    if (hopper_ && std::max(attention.width, attention.value_width) <= kWidestOnHopper) {
      attend_wgmma(attention, packed, multiprocessors_, out);
    } else {
      attend_mma(attention, packed, out);
    }
  }

  void matmul(const BatchedProduct& product, float* out) override { run(cuda::matmul, product, out); }
  void convolve(const Convolution& convolution, float* out) override {
    run(cuda::convolve<float>, convolution, out);
  }
  void delta_rule(const DeltaRule& rule, float* out) override { run(cuda::delta_rule<float>, rule, out); }
  void normalise(const Rows& rows, const Norm& norm, float* out) override {
    run(cuda::normalise, rows, norm, out);
  }
  void softmax(const Rows& rows, float* out) override { run(cuda::softmax, rows, out); }
  void sum(const Rows& rows, float divisor, float* out) override { run(cuda::sum, rows, divisor, out); }
  void map(Unary function, const float* in, int64_t count, float* out) override {
    run(cuda::map, function, in, count, out);
  }
  void combine(Binary function, const Broadcast& operands, float* out) override {
    run(cuda::combine, function, operands, out);
  }

 private:
  template <typename Kernel, typename... Arguments>
  void run(Kernel kernel, const Arguments&... arguments) const {
    check(cudaSetDevice(device_));
    kernel(arguments...);
  }

  template <typename Operands, typename Epilogue>
  void multiply(const Operands& factors, const Epilogue& epilogue) const {
    hopper_ ? product_wgmma(factors, epilogue, multiprocessors_) : product_mma(factors, epilogue);
  }

  std::string path_;
  bool hopper_;
  int device_;
  int multiprocessors_;
  LogitWork logits_{device_};
};

template <typename Value>
class CudaNarrowKernels final : public NarrowKernels<Value> {
 public:
  explicit CudaNarrowKernels(int device) : device_(device) {}

  void loss(const RowsOf<Value>& logits, const int64_t* targets, float* out) override {
    logits_.losses(logits, targets, out);
  }
  void convolve(const ConvolutionOf<Value>& convolution, Value* out) override {
    check(cudaSetDevice(device_));
    cuda::convolve(convolution, out);
  }
  void delta_rule(const DeltaRuleOf<Value>& rule, Value* out) override {
    check(cudaSetDevice(device_));
    cuda::delta_rule(rule, out);
  }

 private:
  int device_;
  LogitWork logits_{device_};
};

}  // namespace
}  // namespace cuda

std::optional<std::string> cuda_obstacle(int device) {
  int major = 0;
  cudaError_t status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  if (status == cudaSuccess && major < 8)
    return "Exact numerics need a GPU of compute capability 8.0 or later.";
  // A driver that is older than the toolkit may suit LibTorch, and still refuse our runtime or our PTX.
  cudaFuncAttributes loaded{};
  if (status == cudaSuccess) status = cudaSetDevice(device);
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&loaded, cuda::empty_kernel);
  if (status == cudaSuccess) return std::nullopt;
  cudaGetLastError();  // Or else the next launch would report it, on any GPU.
  return "The exact kernels, which were built with CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
         std::to_string(CUDART_VERSION % 1000 / 10) + ", cannot be loaded: " + cudaGetErrorString(status) +
         ".";
}

std::vector<std::string> cuda_paths(int device) {
  if (const auto obstacle = cuda_obstacle(device)) throw Error(Status::run_failed, *obstacle);
  if (cuda::attribute(cudaDevAttrComputeCapabilityMajor, device) == 9 && cuda::has_wgmma())
    return {"wgmma", "mma"};
  return {"mma"};
}

std::unique_ptr<Backend> cuda_backend(const std::string& path, int device) {
  return std::make_unique<cuda::CudaBackend>(path, device);
}

template <typename Value>
std::unique_ptr<NarrowKernels<Value>> narrow_kernels(int device) {
  if (cuda_obstacle(device)) return nullptr;
  return std::make_unique<cuda::CudaNarrowKernels<Value>>(device);
}

template std::unique_ptr<NarrowKernels<Float16>> narrow_kernels(int);
template std::unique_ptr<NarrowKernels<Bfloat16>> narrow_kernels(int);

}  // namespace lockstep::exact
