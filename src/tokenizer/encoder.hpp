#pragma once

#include <deque>
#include <future>

#include "tokenizer/tokenizer.hpp"

namespace lockstep {

/// Tokenizes one text as it arrives, in pieces that are cut at seams and shared among threads. The ids are
/// those of the whole text, and only the pieces under way are held.
class Encoder {
 public:
  static constexpr std::size_t kPieceSize = 1 << 18;

  Encoder(Tokenizer tokenizer, int threads, std::size_t piece_size = kPieceSize)
      : tokenizer_(std::move(tokenizer)),
        threads_(threads),
        piece_size_(piece_size),
        search_from_(piece_size) {}

  /// More of the text, which ends with a whole character.
  void add(std::string_view text);
  std::vector<std::int32_t> finish() &&;
  /// An encoder that has taken the same text, and goes on with another tokenizer. The two must agree so far.
  Encoder fork(Tokenizer other);

 private:
  void start(std::string piece);
  /// Takes the ids of the oldest pieces, until `left` are under way.
  void collect(std::size_t left);

  Tokenizer tokenizer_;
  std::size_t threads_;
  std::size_t piece_size_;
  std::size_t search_from_;  ///< In `pending_`.
  std::string pending_;
  bool continued_ = false;
  std::deque<std::future<std::vector<std::int32_t>>> under_way_;
  std::vector<std::int32_t> ids_;
};

}  // namespace lockstep
