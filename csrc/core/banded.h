// L D L' for a positive definite matrix of any bandwidth.
#pragma once

#include "inputs.h"

namespace {

template <class Tile>
HPF_STAGE void run_banded(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  using V = typename Tile::Value;
  const auto band = tile.work + layout.factor, x = tile.work + layout.y;
  const int64_t steps = problem.steps, channels = layout.channels, p = problem.bandwidth, width = p + 1;
  // The band's third axis holds its diagonals, not channels.
  HpfArray diagonal = problem.weights;
  diagonal.channel = 0;
  tile.load(diagonal, steps, width, band, problem.weights.channel);
  tile.load(problem.y, steps, channels, x);

  V bad = problem.check ? find_outside<V>(x, steps * channels, -kInfinity) : V(0.0), failed = -1.0;
  for (int64_t t = 0; t < steps; ++t) {
    const int64_t below = smaller(p, steps - 1 - t), above = smaller(p, t);
    const auto column = band + t * width;
    if (problem.check) bad = bad + find_outside<V>(column, below + 1, -kInfinity);
    // A pivot within rounding of zero belongs to a singular matrix.
    const V floor = magnitude(column[0]) * (2.3e-16 * static_cast<double>(width));
    for (int64_t j = 1; j <= above; ++j) {
      const auto earlier = band + (t - j) * width;
      const V entry = earlier[j], scaled = entry * earlier[0];
      for (int64_t k = 0; k <= smaller(below, p - j); ++k) column[k] = column[k] - scaled * earlier[j + k];
      for (int64_t at = t * channels; at < (t + 1) * channels; ++at) x[at] = x[at] - entry * x[at - j * channels];
    }
    failed = if_above(column[0], floor, failed, if_above(0.0, failed, static_cast<double>(t), failed));
    column[0] = if_above(column[0], floor, column[0], kNaN);
    const V inverse = V(1.0) / column[0];
    for (int64_t k = 1; k <= below; ++k) column[k] = column[k] * inverse;
  }
  for (int64_t t = steps - 1; t >= 0; --t) {
    const auto column = band + t * width;
    const V inverse = V(1.0) / column[0];
    for (int64_t at = t * channels; at < (t + 1) * channels; ++at) {
      V value = x[at] * inverse;
      for (int64_t k = smaller(p, steps - 1 - t); k >= 1; --k) value = value - column[k] * x[at + k * channels];
      x[at] = if_above(0.0, failed, value, kNaN);
    }
  }

  if (any_nonzero(bad)) tile.flags |= HPF_BAD_VALUE;
  if (any_nonzero(failed + 1.0)) tile.flags |= HPF_BAD_PIVOT;
  tile.work[layout.extra] = failed;
  tile.store(problem.out, steps, channels, x);
  tile.store(problem.extra, 1, 1, tile.work + layout.extra);
}

}  // namespace
