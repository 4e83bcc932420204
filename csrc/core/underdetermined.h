// Series with fewer observations than the lowest order, whose A is singular.
//
// The fit is the polynomial of lowest degree through the observations, L y with Lagrange's basis L. Taking
// L W^-1 L' for A^-1 gives that fit and keeps every gradient rule valid.
#pragma once

#include "givens.h"

namespace {

template <class Tile>
struct Nodes {
  const Grid<Tile>& grid;
  int at_lane, count;
  int64_t step[HPF_MAX_ORDER];

  HPF_INLINE double basis(int node, int64_t t) const {
    double product = 1;
    for (int other = 0; other < count; ++other) {
      const double root = grid.time(step[other], at_lane);
      if (other != node) product *= (grid.time(t, at_lane) - root) / (grid.time(step[node], at_lane) - root);
    }
    return product;
  }

  HPF_INLINE void interpolate(const double* values, double if_empty, typename Tile::Buffer out, int64_t steps,
                              int64_t channels) const {
    for (int64_t t = 0; t < steps; ++t) {
      double sum = count ? 0 : if_empty;
      for (int node = 0; node < count; ++node) sum += basis(node, t) * values[node];
      lane(out[t * channels], at_lane) = sum;
    }
  }
};

// Overwrites what the sweeps left in one lane.
template <class Tile>
HPF_STAGE void mend_underdetermined(const HpfProblem& problem, const Layout& layout, Tile& tile, Group group, int l) {
  const auto work = tile.work;
  const Grid<Tile> grid(problem, work + layout.times);
  const int64_t steps = problem.steps, channels = layout.channels;
  Nodes<Tile> nodes{grid, l, 0, {}};
  for (int64_t t = 0; t < steps; ++t)
    if (lane(work[layout.used + t], l) > 0) nodes.step[nodes.count++] = t;

  if (problem.task == HPF_VARIANCE) {
    for (int64_t t = 0; t < steps; ++t) {
      lane(work[layout.fit + t], l) = 1 / lane(work[layout.used + t], l);
      for (int64_t q = 0; q < problem.penalties; ++q)
        if (problem.rows[q].data && t + problem.orders[q] < steps) lane(work[layout.rows[q] + t], l) = kInfinity;
    }
    return;
  }
  for (int64_t c = group.first; c < group.end; ++c) {
    if (problem.task == HPF_SCORE) {
      lane(work[layout.totals + c], l) = 0;
      lane(work[layout.extra + c], l) = -kInfinity;
      continue;
    }
    // The sweeps work in place, so the inputs are read again.
    double values[HPF_MAX_ORDER];
    if (layout.fits) {
      const int64_t start = start_of(problem, problem.y, tile.system(l)) + c * problem.y.channel;
      for (int node = 0; node < nodes.count; ++node)
        values[node] = read(problem.y, start + nodes.step[node] * problem.y.step);
      nodes.interpolate(values, problem.task == HPF_SOLVE ? kNaN : 0, work + (layout.fit + c), steps, channels);
    }
    if (problem.rhs.data) {
      const int64_t start = start_of(problem, problem.rhs, tile.system(l)) + c * problem.rhs.channel;
      for (int node = 0; node < nodes.count; ++node) {
        double sum = 0;
        for (int64_t t = 0; t < steps; ++t) sum += nodes.basis(node, t) * read(problem.rhs, start + t * problem.rhs.step);
        values[node] = sum / lane(work[layout.used + nodes.step[node]], l);
      }
      nodes.interpolate(values, 0, work + (layout.rhs + c), steps, channels);
    }
  }
}

}  // namespace
