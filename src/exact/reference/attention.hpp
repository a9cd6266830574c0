#pragma once

#include "exact/backend.hpp"

namespace lockstep::exact::reference {

/// Version 1 and version 2. Call them in the standard float mode.
void attention(const Attention& attention, float* out);
void digit_attention(const DigitAttention& attention, float* out);

}  // namespace lockstep::exact::reference
