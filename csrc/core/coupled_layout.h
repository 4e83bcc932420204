// Where a team keeps the arrays of one coupled system in its workspace, counted in doubles.
#pragma once

#include "scalar.h"

// These mark what calls a Team, whose members exist only on the device. With its stages inlined and all its loops
// unrolled, the kernel would spill registers and take several times as long to compile.
#ifdef __CUDACC__
#define HPF_TEAM __device__ __forceinline__
#define HPF_TEAM_STAGE __device__ __noinline__
#else
#define HPF_TEAM HPF_INLINE
#define HPF_TEAM_STAGE HPF_STAGE
#endif

namespace {

// Rows are taken this many at a time, and padded to a multiple of it, which every vector width divides.
constexpr int kGroup = HPF_COUPLED_GROUP;

HPF_INLINE constexpr int64_t whole_groups(int64_t count) { return (count + kGroup - 1) / kGroup * kGroup; }

struct CoupledLayout {
  int64_t window, stride;  // the cells that a row of the penalty spans, and those with the padding
  int64_t cells;           // of a series, with the zeros after it that the last groups and windows run into
  int64_t kept_fit, kept;  // where the fit lies in what is kept of a series, after the factor, and the size of both
  int64_t filters, alphas, weights, x, probe, scratch, factor;
  int64_t fit, transposed, filtered_fit, filtered_x;  // for the gradients
  int64_t covariances;                                // for the posterior
  int64_t size;
};

inline CoupledLayout plan_coupled(const HpfCoupled& problem) {
  const int64_t steps = problem.steps, channels = problem.channels, padded = whole_groups(channels);
  const bool gradients = problem.task == HPF_COUPLED_GRADIENTS;
  CoupledLayout layout{};
  auto take = [&](bool needed, int64_t count) {
    const int64_t start = layout.size;
    layout.size += needed ? whole_groups(count) : 0;
    return start;
  };
  layout.window = (problem.lags + 1) * channels;
  layout.stride = whole_groups(layout.window);
  layout.cells = (steps + kGroup) * channels + layout.stride + kGroup;
  layout.kept_fit = steps * channels * layout.stride;
  layout.kept = layout.kept_fit + steps * padded;
  layout.filters = take(true, padded * layout.stride + kGroup);
  layout.alphas = take(!gradients, steps * channels);
  layout.weights = take(!gradients, steps * channels);
  layout.x = take(true, layout.cells);
  layout.probe = take(!gradients, layout.cells);
  layout.scratch = take(true, (kGroup + 2) * kGroup);
  layout.factor = take(!problem.kept, layout.kept_fit + kGroup);
  layout.fit = take(gradients, layout.cells);
  layout.transposed = take(gradients, layout.window * padded);
  layout.filtered_fit = take(gradients, (steps + kGroup) * padded);
  layout.filtered_x = take(gradients, (steps + kGroup) * padded);
  layout.covariances = take(problem.task == HPF_COUPLED_POSTERIOR, 2 * layout.window * layout.stride);
  return layout;
}

}  // namespace
