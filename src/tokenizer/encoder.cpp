#include "tokenizer/encoder.hpp"

#include <utility>

namespace lockstep {

void Encoder::add(std::string_view text) {
  pending_ += text;
  std::size_t done = 0;
  for (std::size_t seam = 0; (seam = tokenizer_.find_seam(pending_, search_from_)) != std::string::npos;) {
    start(pending_.substr(done, seam - done));
    done = seam;
    search_from_ = seam + piece_size_;
  }
  // A space at the very end may yet be a seam.
  if (pending_.size() > search_from_) search_from_ = pending_.size() - 1;
  search_from_ -= done;
  pending_.erase(0, done);
}

std::vector<std::int32_t> Encoder::finish() && {
  start(std::move(pending_));
  collect(0);
  return std::move(ids_);
}

Encoder Encoder::fork(Tokenizer other) {
  collect(0);
  Encoder copy(std::move(other), static_cast<int>(threads_), piece_size_);
  copy.search_from_ = search_from_;
  copy.pending_ = pending_;
  copy.continued_ = continued_;
  copy.ids_ = ids_;
  return copy;
}

void Encoder::start(std::string piece) {
  collect(threads_ - 1);
  under_way_.push_back(std::async(std::launch::async, [tokenizer = tokenizer_, text = std::move(piece),
                                                       continued = std::exchange(continued_, true)] {
    return tokenizer.encode(text, continued);
  }));
}

void Encoder::collect(std::size_t left) {
  for (; under_way_.size() > left; under_way_.pop_front()) {
    const std::vector<std::int32_t> ids = under_way_.front().get();
    ids_.insert(ids_.end(), ids.begin(), ids.end());
  }
}

}  // namespace lockstep
