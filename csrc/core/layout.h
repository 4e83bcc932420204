// Where a tile keeps its arrays in the workspace, counted in values of one lane.
#pragma once

#include "places.h"

namespace {

struct Layout {
  int64_t channels;  // in each lane
  bool fits;         // whether y is smoothed, or only marks the gaps
  int64_t y, fit, rhs, weights, used, times, pivots, factor, extra, totals;
  int64_t alphas[HPF_MAX_PENALTIES], rows[HPF_MAX_PENALTIES];
  int64_t size;
};

// What the one-sided gradient saves of each step: the pivots, the triangle above them, and the fit.
HPF_INLINE constexpr int64_t window_size(int64_t order) { return order * (order + 3) / 2; }

inline Layout plan_layout(const HpfProblem& problem) {
  Layout layout{};
  auto take = [&](bool needed, int64_t count) {
    const int64_t start = layout.size;
    layout.size += needed ? count : 0;
    return start;
  };
  const int64_t task = problem.task, steps = problem.steps;
  const int64_t channels = layout.channels = problem.grouped ? problem.channels : 1;
  if (task == HPF_BANDED) {
    layout.y = take(true, steps * channels);
    layout.factor = take(true, steps * (problem.bandwidth + 1));
    layout.extra = take(true, 1);
    return layout;
  }
  const bool one_sided = task == HPF_ONE_SIDED || task == HPF_ONE_SIDED_GRADIENTS;
  // The sweeps run over the end of a series into zeros, so that they need no special last steps.
  const int64_t padded = steps + problem.bandwidth;
  const bool weight_gradient = task == HPF_GRADIENTS && problem.extra.data;
  layout.fits = weight_gradient || task == HPF_SCORE || (task == HPF_SOLVE && !problem.rhs.data);
  for (int64_t q = 0; q < problem.penalties; ++q) {
    layout.alphas[q] = take(true, problem.alphas[q].step ? steps : 1);
    layout.rows[q] = take(problem.rows[q].data, problem.rows[q].step ? steps : 1);
    layout.fits |= task == HPF_GRADIENTS && problem.rows[q].data;
  }
  layout.y = take(true, padded * channels);
  layout.fit = weight_gradient ? take(true, padded * channels) : layout.y;
  layout.rhs = take(problem.rhs.data, padded * channels);
  layout.weights = take(true, padded);
  layout.used = channels > 1 ? take(true, padded) : layout.weights;
  layout.times = take(problem.times.data && problem.times.series, steps);
  layout.pivots = take(task == HPF_VARIANCE, steps);
  if (one_sided) {
    layout.factor = take(task == HPF_ONE_SIDED_GRADIENTS, steps * window_size(problem.bandwidth));
    layout.extra = layout.weights;
    return layout;
  }
  layout.factor = take(task != HPF_SCORE, steps * problem.bandwidth);
  // With one channel, the gradient of each weight can replace the value that it was formed from.
  layout.extra = weight_gradient && channels == 1 ? layout.y : take(true, weight_gradient ? steps : channels);
  layout.totals = take(task == HPF_SCORE, channels);
  return layout;
}

}  // namespace
