#include "training/trainer.hpp"

#include <ATen/Context.h>
#include <ATen/TensorOperators.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>

#include <chrono>
#include <cmath>
#include <numbers>

#include "core/digest.hpp"
#include "core/portable_math.hpp"
#include "runtime/tensors.hpp"

namespace lockstep::training {
namespace {

using at::Tensor;
using std::int64_t;

constexpr double kMomentum = 0.9;
constexpr int64_t kLargestShift = 4;

/// Moves each image by up to kLargestShift pixels each way over a black ground, and mirrors half of them.
Tensor augmented(const Tensor& pixels, Random& random) {
  const int64_t height = pixels.size(2);
  const int64_t width = pixels.size(3);
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  for (int64_t image = 0; image < pixels.size(0); ++image) {
    const auto top = static_cast<int64_t>(random.below(2 * kLargestShift + 1));
    const auto left = static_cast<int64_t>(random.below(2 * kLargestShift + 1));
    const bool mirrors = random.below(2) == 1;
    for (int64_t i = 0; i < height; ++i) rows.push_back(top + i);
    for (int64_t i = 0; i < width; ++i) columns.push_back(left + (mirrors ? width - 1 - i : i));
  }
  const auto index = [&](const std::vector<int64_t>& places) {
    return copy_to(pixels.device(), bytes_of(places), at::kLong);
  };
  const Tensor padded = at::constant_pad_nd(pixels, std::vector(4, kLargestShift));
  return padded
      .gather(2, index(rows).view({-1, 1, height, 1}).expand({-1, pixels.size(1), -1, padded.size(3)}))
      .gather(3, index(columns).view({-1, 1, 1, width}).expand_as(pixels));
}

/// The sum of the workers' vectors as one bucket, in their own type.
Tensor all_reduce(const std::vector<Tensor>& vectors, std::span<const diagnose::Order> rings) {
  Tensor sum = at::empty_like(vectors.front());
  diagnose::for_each_chunk(rings, sum.numel(), 1, [&](const diagnose::Chunk& chunk) {
    const auto part_of = [&](const Tensor& whole) { return whole.slice(0, chunk.first, chunk.last); };
    const Tensor total = part_of(sum).copy_(part_of(vectors[chunk.order.front()]));
    for (const int64_t worker : std::span(chunk.order).subspan(1)) total.add_(part_of(vectors[worker]));
  });
  return sum;
}

}  // namespace

Trainer::Trainer(const Plan& plan, const DataSet& data, const Device& device)
    : plan_(plan),
      device_(device.name()),
      network_(plan.model, data.train.channels),
      train_(on_device(data.train)),
      test_(on_device(data.test)) {
  Random wiring(0);  // The rings belong to the machine, so no seed changes them.
  rings_ = diagnose::draw_rings(plan.workers, wiring);

  // Sums of whole numbers, which are exact.
  const Images& images = data.train;
  const int64_t plane = images.height * images.width;
  std::vector<float> means;
  std::vector<float> deviations;
  for (int64_t channel = 0; channel < images.channels; ++channel) {
    double sum = 0;
    double squares = 0;
    for (int64_t image = 0; image < images.count(); ++image) {
      for (const unsigned char value :
           images.pixels.substr((image * images.channels + channel) * plane, plane)) {
        sum += value;
        squares += value * value;
      }
    }
    const double count = images.count() * plane;
    means.push_back(sum / count);
    deviations.push_back(std::sqrt(std::max(squares / count - sum / count * (sum / count), 1.0)));
  }
  means_ = copy_to(device_, bytes_of(means), at::kFloat).view({-1, 1, 1});
  deviations_ = copy_to(device_, bytes_of(deviations), at::kFloat).view({-1, 1, 1});
}

State Trainer::start(int64_t seed) const {
  const Tensor weights = network_.initial_weights(seed).to(device_);
  return {weights, at::zeros_like(weights), network_.initial_statistics().to(device_)};
}

void Trainer::run_epoch(State& state, const Condition& condition, int64_t seed,
                        const std::function<void(int64_t)>& advanced) const {
  const auto began = std::chrono::steady_clock::now();
  Random random(Random(seed).next() + state.epochs.size());
  at::manual_seed(random.next());
  const Split epoch = shuffled(random);

  Tensor loss_sum = at::zeros_like(means_[0]);
  int64_t batches = 0;
  for (int64_t next = 0, left = epoch.labels.size(0); left > 0; left = epoch.labels.size(0) - next) {
    const int64_t batch = std::min(plan_.batch_size, left / plan_.workers);
    // A batch norm needs two images, so the last few may be left out.
    if (batch < 2) {
      advanced(left);
      break;
    }
    std::vector<Tensor> gradients;
    for (int64_t worker = 0; worker < plan_.workers; ++worker, next += batch, ++batches) {
      const Tensor weights = state.weights.detach().requires_grad_();
      const Tensor logits = network_.logits(
          normalised(epoch.pixels.narrow(0, next, batch)), weights, state.statistics,
          worker == 0 ? ResNet::Pass::training : ResNet::Pass::training_elsewhere, condition.rounding);
      const Tensor loss = at::cross_entropy_loss(logits, epoch.labels.narrow(0, next, batch));
      loss.backward();
      loss_sum += loss.detach();
      // Dividing first keeps float16 from overflowing, as in PyTorch's hooks that compress gradients.
      gradients.push_back(weights.grad().to(scalar_type(plan_.dtype)).div_(plan_.workers));
    }
    descend(state, all_reduce(gradients, std::span(rings_).first(condition.rings)).to(at::kFloat));
    advanced(batch * plan_.workers);
  }
  const double loss = loss_sum.item<double>() / batches;  // This waits for the device.
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - began;
  state.epochs.push_back({.accuracy = accuracy(state, condition), .loss = loss, .seconds = taken.count()});
}

Trainer::Split Trainer::on_device(const Images& images) const {
  return {copy_to(device_, images.pixels, at::kByte).view({-1, images.channels, images.height, images.width}),
          copy_to(device_, images.labels, at::kByte).to(at::kLong)};
}

Tensor Trainer::normalised(const Tensor& pixels) const { return (pixels - means_).div_(deviations_); }

Trainer::Split Trainer::shuffled(Random& random) const {
  const int64_t count = train_.labels.size(0);
  const Tensor order = copy_to(device_, bytes_of(draw(count, count, random.next())), at::kLong);
  const Tensor pixels = train_.pixels.index_select(0, order);
  return {plan_.recipe.augments ? augmented(pixels, random) : pixels, train_.labels.index_select(0, order)};
}

/// One step of torch.optim.SGD. It overwrites `gradient`.
void Trainer::descend(State& state, const Tensor& gradient) const {
  const Recipe& recipe = plan_.recipe;
  const double progress = static_cast<double>(state.epochs.size()) / recipe.epochs;
  const double rate =
      recipe.learning_rate * (recipe.anneals ? (1 + portable::cos(std::numbers::pi * progress)) / 2 : 1);
  gradient.add_(state.weights, recipe.weight_decay);
  state.momentum.mul_(kMomentum).add_(gradient);
  state.weights.sub_(recipe.nesterov ? gradient.add_(state.momentum, kMomentum) : state.momentum, rate);
}

double Trainer::accuracy(const State& state, const Condition& condition) const {
  const int64_t count = test_.labels.size(0);
  Tensor right = at::zeros_like(test_.labels[0]);
  Tensor finite = state.weights.isfinite().all().logical_and_(state.statistics.isfinite().all());
  for (int64_t first = 0; first < count; first += plan_.batch_size) {
    const auto batch_of = [&](const Tensor& all) { return all.slice(0, first, first + plan_.batch_size); };
    const Tensor logits = network_.logits(normalised(batch_of(test_.pixels)), state.weights, state.statistics,
                                          ResNet::Pass::testing, condition.rounding);
    right += logits.argmax(1).eq(batch_of(test_.labels)).sum();
    finite.logical_and_(logits.isfinite().all());
  }
  return finite.item<bool>() ? right.item<double>() / count : NAN;
}

}  // namespace lockstep::training
