#pragma once

#include "weights/weight.hpp"

namespace lockstep {

/// A matrix with its rows as columns. Each of those rows needs all of `matrix`, so its values are held from
/// the first row that is read until as many rows have been read as there are.
Weight transposed_matrix(const Weight& matrix);

}  // namespace lockstep
