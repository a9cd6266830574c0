#pragma once

#include <string_view>

/// The operators that stay LibTorch's, by their qualified names, such as "aten::view".
namespace lockstep::lowering {

/// Our own operator that rounds quantized activations. It computes, but in steps that no device can differ
/// in.
inline constexpr std::string_view kRequantize = "lockstep::requantize";

/// It moves, selects, compares or converts values, or steers the graph. No device can differ in that.
bool is_known_exact(std::string_view name);

/// On Python's numbers, it is at most one correctly rounded operation, on the host.
bool is_exact_on_numbers(std::string_view name);

/// On tensors, it is exact as long as they hold integers.
bool is_exact_on_integers(std::string_view name);

}  // namespace lockstep::lowering
