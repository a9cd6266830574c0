#include "tokenizer/pattern.hpp"

#include <oniguruma.h>

#include <array>
#include <limits>
#include <new>

#include "core/error.hpp"
#include "tokenizer/unicode.hpp"

namespace lockstep::tokenizer {
namespace {

// Oniguruma gives up on a match after a fixed number of backtracks, which a long enough run of spaces
// reaches honestly. A limit that grows with the text stops only the patterns that are worse than linear.
constexpr unsigned long kBacktracks = 10'000'000;
constexpr unsigned long kBacktracksPerByte = 16;

const OnigUChar* bytes(std::string_view text) { return reinterpret_cast<const OnigUChar*>(text.data()); }

std::string reason(int code, OnigErrorInfo* details = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  const int size = onig_error_code_to_str(message.data(), code, details);
  return {message.begin(), message.begin() + size};
}

}  // namespace

Pattern::Pattern(std::string source, Syntax syntax, Tables tables) : source_(std::move(source)) {
  static OnigEncoding utf8 = ONIG_ENCODING_UTF8;
  static const int initialized = onig_initialize(&utf8, 1);
  if (initialized != ONIG_NORMAL) throw run_failed("Oniguruma did not start: {}.", reason(initialized));

  OnigRegex regex = nullptr;
  OnigErrorInfo details{};
  const std::string text = syntax == Syntax::regex ? with_classes(source_, tables) : source_;
  const int code = onig_new(&regex, bytes(text), bytes(text) + text.size(), ONIG_OPTION_NONE, utf8,
                            syntax == Syntax::regex ? ONIG_SYNTAX_ONIGURUMA : ONIG_SYNTAX_ASIS, &details);
  if (code != ONIG_NORMAL) throw bad_input("{}", reason(code, &details));
  regex_.reset(regex, onig_free);
}

void Pattern::for_each_match(std::string_view text,
                             const std::function<void(std::size_t, std::size_t)>& visit) const {
  // Oniguruma's offsets are ints.
  if (text.size() > std::numeric_limits<int>::max()) {
    throw bad_input(
        "The text has {} bytes in one piece, and the tokenizer takes under 2 GiB. Use less of it.",
        text.size());
  }
  const auto free_region = [](OnigRegion* region) { onig_region_free(region, 1); };
  const std::unique_ptr<OnigRegion, decltype(free_region)> match(onig_region_new(), free_region);
  const std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits(onig_new_match_param(),
                                                                          onig_free_match_param);
  if (!match || !limits) throw std::bad_alloc();
  onig_set_retry_limit_in_match_of_match_param(limits.get(), kBacktracks + kBacktracksPerByte * text.size());

  const OnigUChar* const first = bytes(text);
  const OnigUChar* const last = first + text.size();
  std::size_t previous_end = std::string_view::npos;
  for (std::size_t from = 0;;) {
    const int code = onig_search_with_param(regex_.get(), first, last, first + from, last, match.get(),
                                            ONIG_OPTION_NONE, limits.get());
    if (code == ONIG_MISMATCH) return;
    if (code == ONIGERR_MEMORY) throw std::bad_alloc();
    if (code < 0) {
      throw bad_input("The tokenizer's pattern {} cannot split this text: {}. Check its pre_tokenizer.",
                      source_, reason(code));
    }
    const std::size_t begin = match->beg[0];
    const std::size_t end = match->end[0];
    if (end != previous_end) {
      visit(begin, end);
      from = previous_end = end;
    } else {
      from += first_character(text.substr(from)).size();
    }
    if (end == text.size()) return;
  }
}

bool Pattern::occurs_in(std::string_view text) const {
  bool found = false;
  for_each_match(text, [&](std::size_t, std::size_t) { found = true; });
  return found;
}

}  // namespace lockstep::tokenizer
