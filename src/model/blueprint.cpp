#include "model/blueprint.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "core/digest.hpp"
#include "core/parallel.hpp"

namespace lockstep {
namespace {

/// Tensors are hashed in pieces, so that the threads share a large one and few pages are in memory at once.
constexpr size_t kPieceBytes = size_t{1} << 24;

/// A setting as the digest takes it. Floating-point numbers go in as their bits.
struct SettingText {
  std::string operator()(const auto& value) const { return fmt::format("{}", value); }
  std::string operator()(double number) const {
    return fmt::format("{:016x}", std::bit_cast<std::uint64_t>(number));
  }
  std::string operator()(const std::vector<double>& numbers) const {
    std::vector<std::string> texts(numbers.size());
    std::ranges::transform(numbers, texts.begin(), *this);
    return fmt::format("{}", fmt::join(texts, " "));
  }
};

}  // namespace

std::string blueprint_digest(const Blueprint& blueprint, int threads) {
  std::map<std::string, const StoredTensor*> tensors;
  for (const auto& [name, tensor] : blueprint.tensors) tensors[name] = &tensor;
  for (const auto& [name, layers] : blueprint.layer_tensors) {
    for (size_t i = 0; i < layers.size(); ++i) tensors[fmt::format("{}.{}", name, i)] = &layers[i];
  }

  struct Piece {
    std::string_view bytes;
    const MappedFile* file;
  };
  std::vector<Piece> pieces;
  std::map<const char*, size_t> first_piece;  // A tied tensor is hashed once.
  for (const auto& [name, tensor] : tensors) {
    if (!first_piece.emplace(tensor->bytes.data(), pieces.size()).second) continue;
    for (size_t at = 0; at < tensor->bytes.size(); at += kPieceBytes) {
      pieces.push_back({tensor->bytes.substr(at, kPieceBytes), tensor->file.get()});
    }
  }
  std::vector<std::string> digests(pieces.size());
  parallel_for(pieces.size(), threads, [&](size_t i) {
    digests[i] = sha256(pieces[i].bytes);
    pieces[i].file->release(pieces[i].bytes);
  });

  Hasher hasher;
  hasher.add(blueprint.architecture + '\n');
  for (const auto& [name, setting] : blueprint.settings) {
    hasher.add(fmt::format("{} {}\n", name, std::visit(SettingText(), setting)));
  }
  for (const auto& [name, tensor] : tensors) {
    const auto own = std::span(digests).subspan(first_piece[tensor->bytes.data()],
                                                (tensor->bytes.size() + kPieceBytes - 1) / kPieceBytes);
    hasher.add(fmt::format("{} {} {} {}\n", name, tensor->dtype, fmt::join(tensor->shape, "x"),
                           fmt::join(own, " ")));
  }
  return hasher.hex();
}

}  // namespace lockstep
