#pragma once

#include <fmt/format.h>

#include <string>
#include <type_traits>
#include <utility>

#include "core/escape.hpp"
#include "lockstep/error.hpp"

/// A message's format is ours, and its arguments are mostly other people's text. So each is made printable: a
/// file's name cannot move the cursor, or start a line of its own in a log.
namespace lockstep {

/// An argument that is several lines, each of which is printable already.
struct Lines {
  std::string text;
};

template <typename Value>
auto in_message(Value&& value) {
  if constexpr (std::is_arithmetic_v<std::decay_t<Value>>) {
    return value;
  } else if constexpr (std::is_same_v<std::decay_t<Value>, Lines>) {
    return value.text;
  } else {
    return printable(fmt::format("{}", std::forward<Value>(value)));
  }
}

template <typename... Args>
using MessageFormat = fmt::format_string<decltype(in_message(std::declval<Args>()))...>;

template <typename... Args>
Error bad_input(MessageFormat<Args...> format, Args&&... args) {
  return {Status::bad_input, fmt::format(format, in_message(std::forward<Args>(args))...)};
}

template <typename... Args>
Error run_failed(MessageFormat<Args...> format, Args&&... args) {
  return {Status::run_failed, fmt::format(format, in_message(std::forward<Args>(args))...)};
}

}  // namespace lockstep
