#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tokenizer/character_classes.hpp"

struct re_pattern_buffer;

namespace lockstep::tokenizer {

/// A regular expression over valid UTF-8, run by Oniguruma as `tokenizers` runs it. Safe to share
/// between threads.
class Pattern {
 public:
  enum class Syntax { regex, literal };

  /// A malformed pattern is bad input, with Oniguruma's reason as the whole message.
  explicit Pattern(std::string source, Syntax syntax = Syntax::regex, Tables tables = Tables::system);

  /// Calls `visit(begin, end)` for each match from left to right. An empty match that touches the match
  /// before it does not count.
  void for_each_match(std::string_view text,
                      const std::function<void(std::size_t, std::size_t)>& visit) const;

  bool occurs_in(std::string_view text) const;

 private:
  std::string source_;
  std::shared_ptr<re_pattern_buffer> regex_;
};

}  // namespace lockstep::tokenizer
