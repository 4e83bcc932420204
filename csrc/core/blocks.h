// A block of steps of a system with one penalty, small enough for the fastest cache or a GPU's shared memory.
//
// Penalty row t brings step t + P into the window, so slot t of a block holds that row and that step.
#pragma once

#include "stream.h"

namespace {

HPF_INLINE bool can_take_blocks(const HpfProblem& problem) {
  const int64_t task = problem.task;
  const bool fits = task == HPF_SCORE || task == HPF_GRADIENTS || (task == HPF_SOLVE && !problem.rhs.data);
  return fits && problem.penalties == 1 && !problem.grouped && problem.steps > problem.bandwidth;
}

// Where a block's arrays start, in values of one lane. The factor is P arrays, each `length` long.
struct BlockLayout {
  int steps, length;
  int values, weights, times, alphas, grads, fit, factor, penalty, size;
};

// A CPU has the room to keep the rows of D, and its rotations need every register. A GPU forms each row as it goes.
inline BlockLayout plan_blocks(const HpfProblem& problem, int steps, bool keeps_rows) {
  const int order = static_cast<int>(problem.bandwidth);
  const bool gradients = problem.task == HPF_GRADIENTS;
  BlockLayout layout{};
  layout.steps = steps;
  layout.length = steps + order;
  const auto take = [&](bool needed) {
    const int start = layout.size;
    layout.size += needed ? layout.length : 0;
    return start;
  };
  layout.values = take(true);
  layout.weights = take(true);
  layout.times = take(problem.times.data);
  layout.alphas = take(problem.alphas[0].step);
  layout.grads = take(gradients);
  // Only gradients look at the inputs again. Otherwise a step's results take their place.
  layout.fit = gradients ? take(true) : layout.values;
  layout.factor = gradients ? layout.size : layout.weights;
  const int end = layout.factor + order * layout.length;
  if (problem.task != HPF_SCORE && end > layout.size) layout.size = end;
  if (!problem.alphas[0].step) layout.alphas = layout.size++;
  layout.penalty = layout.size;
  if (keeps_rows) layout.size += steps * (order + 1);
  return layout;
}

template <int P, class Tile>
struct Block {
  using V = typename Tile::Value;
  using Buffer = typename Tile::Buffer;
  static constexpr bool kKeepsRows = Tile::kLanes > 1;

  const HpfProblem& problem;
  const BlockLayout& layout;
  Tile& tile;
  const bool checks, gradients, has_times, has_alphas;
  const Buffer values, weights, times, alphas, grads, penalty;

  HPF_STAGE Block(const HpfProblem& problem, const BlockLayout& layout, Tile& tile, bool checks)
      : problem(problem),
        layout(layout),
        tile(tile),
        checks(checks),
        gradients(problem.task == HPF_GRADIENTS),
        has_times(problem.times.data),
        has_alphas(problem.alphas[0].step),
        values(tile.work + layout.values),
        weights(tile.work + layout.weights),
        times(tile.work + layout.times),
        alphas(tile.work + layout.alphas),
        grads(tile.work + layout.grads),
        penalty(tile.work + layout.penalty) {
    if (!has_alphas) load_alphas(tile, problem.alphas[0], 1, alphas, checks);
    if (kKeepsRows && !has_times) form_rows<P, double, V>(UnitTimes{}, 0, layout.steps, penalty);
  }

  // Loads the block that starts at penalty row `from` of `rows`, and returns its length.
  HPF_STAGE int load(int64_t from, int64_t rows) const {
    const int count = static_cast<int>(smaller(layout.steps, rows - from));
    tile.load(from_step(problem.y, from + P), count, 1, values);
    tile.load(from_step(problem.weights, from + P), count, 1, weights);
    if (has_times) tile.load(from_step(problem.times, from), count + P, 1, times);
    if (kKeepsRows && has_times) form_rows<P, V, V>(times, 0, count, penalty);
    if (has_alphas) load_alphas(tile, from_step(problem.alphas[0], from), count, alphas, checks);
    if (gradients) tile.load(from_step(problem.rhs, from + P), count, 1, grads);
    return count;
  }

  // Takes the gaps out of a loaded block, and looks for bad values.
  HPF_STAGE void inspect(int count, Masker<V>& masker, StepRange<V>& time_steps) const {
    Masker<V> copy = masker;  // which can stay in registers
    copy.template mask<true>(values, weights, count, 1);
    masker = copy;
    if (!checks || !has_times) return;
    StepRange<V> range = time_steps;
    range.include(times, count + P);
    time_steps = range;
  }

  HPF_INLINE V alpha(int t) const { return alphas[has_alphas ? t : 0]; }

  HPF_INLINE void penalty_row(int t, V* row) const {
    if constexpr (kKeepsRows) {
      HPF_UNROLL
      for (int j = 0; j <= P; ++j) row[j] = penalty[t * (P + 1) + j];
    } else if (has_times) {
      divided_difference<P, V>(times, t, row);
    } else {
      divided_difference<P, double>(UnitTimes{}, 0, row);
    }
  }
};

}  // namespace
