// Each task on one tile of systems, for the CPU and CUDA alike.
//
// A Tile has a Value type with kLanes lanes, a Buffer type that indexes Values, its `work` buffer and `flags`,
// place(lane), lookahead(), and load() and store(), which move [step][channel] arrays between tensors and buffers.
// This file sweeps whole arrays, which serves any task. stream.h, score.h, checkpoints.h and pieces.h are faster.
// On the CPU a lane is a vector lane. On CUDA it is a thread, and all threads of a block reach each load and store.
#pragma once

#include "banded.h"
#include "gradients.h"
#include "join.h"
#include "one_sided.h"
#include "score.h"
#include "underdetermined.h"
#include "variance.h"

namespace {

template <int P, class Tile>
HPF_STAGE void sweep_group(const HpfProblem& problem, const Layout& layout, Tile& tile, Group group,
                           typename Tile::Value observations) {
  const auto work = tile.work;
  const int64_t task = problem.task;
  if (task == HPF_SCORE)
    for (int64_t c = group.first; c < group.end; ++c) work[layout.totals + c] = 0.0;
  factorize<P>(problem, layout, tile, group);
  if (task == HPF_VARIANCE) sweep_variance<P, Tile>(problem, layout, work);
  const auto output = tile.lookahead(problem.out, layout.channels, 0, false);
  if (layout.fits && task != HPF_SCORE)
    substitute_back<P, Tile>(work + layout.factor, work + layout.fit, problem.steps, layout.channels, group, output);
  if (problem.rhs.data)
    substitute_back<P, Tile>(work + layout.factor, work + layout.rhs, problem.steps, layout.channels, group, output);

  int64_t needed = problem.steps;
  for (int64_t q = 0; q < problem.penalties; ++q) needed = smaller(needed, problem.orders[q]);
  for (int l = 0; l < Tile::kLanes; ++l)
    if (lane(observations, l) < static_cast<double>(needed)) mend_underdetermined(problem, layout, tile, group, l);
  if (task == HPF_GRADIENTS) form_gradients<P, Tile>(problem, layout, work, group);
}

// Sweeps all channels together if they have the same gaps, else one after another.
template <int P, class Tile>
HPF_STAGE void sweep_channels(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  const auto work = tile.work;
  const int64_t steps = problem.steps, channels = layout.channels;
  typename Tile::Value observations;
  for (Group group{0, channels}; group.first < channels;) {
    if (mask_gaps(problem, layout, tile, group, observations)) {
      sweep_group<P>(problem, layout, tile, group, observations);
      group = {group.end, group.end + 1};
    } else if constexpr (Tile::kGroups) {
      tile.load(problem.y, steps, channels, work + layout.y);
      group = {0, 1};
    }
  }
}

template <int P, class Tile>
HPF_STAGE void run_whittaker(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  const auto work = tile.work;
  const int64_t task = problem.task, steps = problem.steps, channels = layout.channels;
  load_inputs(problem, layout, tile);
  if (task == HPF_ONE_SIDED) filter_forward<P>(problem, layout, tile);
  else if (task == HPF_ONE_SIDED_GRADIENTS) filter_gradients<P>(problem, layout, tile);
  else sweep_channels<P>(problem, layout, tile);

  if (task == HPF_SCORE) {
    tile.store(problem.out, 1, channels, work + layout.totals);
    tile.store(problem.extra, 1, channels, work + layout.extra);
    return;
  }
  if (problem.out.data) tile.store(problem.out, steps, channels, work + (problem.rhs.data ? layout.rhs : layout.fit));
  if (problem.extra.data) tile.store(problem.extra, steps, 1, work + layout.extra);
  for (int64_t q = 0; q < problem.penalties; ++q)
    if (const HpfArray& rows = problem.rows[q]; rows.data)
      tile.store(rows, rows.step ? steps - problem.orders[q] : 1, 1, work + layout.rows[q]);
}

// P is the highest order, or 0 for HPF_BANDED.
template <int P, class Tile>
HPF_STAGE void run_tile(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  if constexpr (P == 0) run_banded(problem, layout, tile);
  else run_whittaker<P>(problem, layout, tile);
}

// Calls Runner::run<P>(arguments...) with the problem's P.
template <class Runner, int P = HPF_MAX_ORDER, class... Arguments>
auto for_bandwidth(const HpfProblem& problem, Arguments... arguments) {
  if constexpr (P > 0) {
    if (problem.task == HPF_BANDED || problem.bandwidth < P) return for_bandwidth<Runner, P - 1>(problem, arguments...);
  }
  return Runner::template run<P>(problem, arguments...);
}

}  // namespace
