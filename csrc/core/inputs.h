// Brings a tile's inputs into the workspace, and looks for bad values on the way.
#pragma once

#include "givens.h"

namespace {

// 1 in each lane where a value is not above `floor` or not finite.
template <class V, class Buffer>
HPF_INLINE V find_outside(Buffer values, int64_t count, double floor) {
  V bad = 0.0;
  for (int64_t at = 0; at < count; ++at)
    bad = if_above(values[at], floor, if_above(kInfinity, values[at], bad, 1.0), 1.0);
  return bad;
}

// `bad`, but not 0 in each lane whose largest value is infinite, or whose weight is negative or not finite.
template <class V>
HPF_INLINE V find_bad(const V& largest, const V& weight, const V& bad) {
  return if_above(0.0, weight, 1.0, if_above(kInfinity, larger(largest, weight), bad, 1.0));
}

// The smallest and the largest step of the times. The largest is infinite if any step is bad.
template <class V>
struct StepRange {
  V least = kInfinity, most = 0.0;

  template <class Times>
  HPF_INLINE void include(const Times& times, int64_t steps) {
    V bad = if_above(kInfinity, magnitude(times[0]), 0.0, kInfinity);
    for (int64_t t = 1; t < steps; ++t) {
      const V step = times[t] - times[t - 1];
      bad = if_above(step, 0.0, bad, kInfinity);
      least = lesser(step, least);
      most = larger(step, most);
    }
    most = larger(bad, most);
  }

  HPF_INLINE int flags(const HpfProblem& problem) const {
    const double ratio = static_cast<double>(problem.step_ratio);
    const bool bad = any_nonzero(if_above(kInfinity, most, 0.0, 1.0));
    const bool uneven = ratio && any_nonzero(if_above(most, least * ratio, 1.0, 0.0));
    return (bad ? HPF_BAD_VALUE : 0) | (uneven ? HPF_UNEVEN : 0);
  }
};

template <class V, class Times>
HPF_INLINE int check_times(const HpfProblem& problem, const Times& times) {
  StepRange<V> range;
  range.include(times, problem.steps);
  return range.flags(problem);
}

// The limits keep a penalty far above the weight of a gap, and far below that of a fixed step. A fit has long stopped
// changing with alpha before it reaches either.
template <class Tile>
HPF_STAGE void load_alphas(Tile& tile, const HpfArray& alphas, int64_t count, typename Tile::Buffer to, bool check) {
  using V = typename Tile::Value;
  tile.load(alphas, count, 1, to);
  if (check && any_nonzero(find_outside<V>(to, count, 0.0))) tile.flags |= HPF_BAD_VALUE;
  const V least = 1e-220, most = 1e250;
  for (int64_t at = 0; at < count; ++at) to[at] = lesser(most, larger(least, to[at]));
}

template <class Tile>
HPF_STAGE void load_inputs(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  using V = typename Tile::Value;
  const auto work = tile.work;
  const int64_t steps = problem.steps, channels = layout.channels;
  const Grid<Tile> grid(problem, work + layout.times);
  for (int64_t q = 0; q < problem.penalties; ++q) {
    const int64_t rows = problem.alphas[q].step ? steps - problem.orders[q] : 1;
    if (steps <= problem.orders[q]) continue;
    load_alphas(tile, problem.alphas[q], rows, work + layout.alphas[q], problem.check);
  }
  if (grid.is_own) tile.load(problem.times, steps, 1, grid.own);
  if (problem.check && problem.times.data) {
    if (grid.is_own) tile.flags |= check_times<V>(problem, grid.own);
    else if (tile.place(0).system == 0) tile.flags |= check_times<double>(problem, grid.shared);
  }
  tile.load(problem.weights, steps, 1, work + layout.weights);
  tile.load(problem.y, steps, channels, work + layout.y);
  if (problem.rhs.data) tile.load(problem.rhs, steps, channels, work + layout.rhs);
  for (int64_t t = steps; t < steps + problem.bandwidth; ++t) {
    work[layout.used + t] = 0.0;
    for (int64_t at = t * channels; at < (t + 1) * channels; ++at) {
      work[layout.fit + at] = 0.0;
      if (problem.rhs.data) work[layout.rhs + at] = 0.0;
    }
  }
}

// Takes the gaps out of the weights and values, and counts the observations.
// Returns false if the group's channels differ in their gaps, and so cannot share a factorisation.
template <class Tile>
HPF_STAGE bool mask_gaps(const HpfProblem& problem, const Layout& layout, Tile& tile, Group group,
                         typename Tile::Value& observations) {
  using V = typename Tile::Value;
  const auto y = tile.work + layout.y, fit = tile.work + layout.fit;
  const auto weights = tile.work + layout.weights, used = tile.work + layout.used;
  const int64_t steps = problem.steps, channels = layout.channels;
  const V size = static_cast<double>(group.end - group.first);
  V count = 0.0, differ = 0.0, bad = 0.0;
  for (int64_t t = 0; t < steps; ++t) {
    const V weight = weights[t];
    V numbers = 0.0, largest = 0.0;
    for (int64_t at = t * channels + group.first; at < t * channels + group.end; ++at) {
      const V value = y[at];
      numbers = if_number(value, numbers + 1.0, numbers);
      largest = larger(magnitude(value), largest);
      fit[at] = if_above(weight, 0.0, if_number(value, value, 0.0), 0.0);
    }
    numbers = if_above(weight, 0.0, numbers, 0.0);
    used[t] = if_above(numbers, 0.0, weight, 0.0);
    count = if_above(numbers, 0.0, count + 1.0, count);
    differ = differ + numbers * (size - numbers);
    bad = find_bad(largest, weight, bad);
  }
  if (any_nonzero(bad)) tile.flags |= HPF_BAD_VALUE;
  observations = count;
  return !any_nonzero(differ);
}

}  // namespace
