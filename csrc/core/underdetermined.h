// Series with fewer observations than the lowest order, whose A is singular.
//
// The fit is the polynomial of lowest degree through the observations, L y with Lagrange's basis L. Taking
// L W^-1 L' for A^-1 gives that fit and keeps every gradient rule valid.
#pragma once

#include "givens.h"

namespace {

// The steps at which one system is observed.
struct Nodes {
  const HpfProblem& problem;
  Place place;
  int count;
  int64_t step[HPF_MAX_ORDER];

  // Unrolled, these loops would be most of the time that the CUDA kernels take to compile.
  HPF_INLINE double basis(int node, int64_t t) const {
    const double time = time_at(problem, place, t), own = time_at(problem, place, step[node]);
    double product = 1;
    HPF_ROLLED
    for (int other = 0; other < count; ++other) {
      const double root = time_at(problem, place, step[other]);
      if (other != node) product *= (time - root) / (own - root);
    }
    return product;
  }

  HPF_INLINE double polynomial(const double* values, double if_empty, int64_t t) const {
    double sum = count ? 0 : if_empty;
    HPF_ROLLED
    for (int node = 0; node < count; ++node) sum += basis(node, t) * values[node];
    return sum;
  }

  HPF_INLINE void read_y(int64_t channel, double* values) const {
    for (int node = 0; node < count; ++node)
      values[node] = read(problem.y, place.index(problem.y, step[node], channel));
  }

  // W^-1 L' rhs.
  HPF_INLINE void solve_rhs(int64_t channel, double* values) const {
    for (int node = 0; node < count; ++node) {
      double sum = 0;
      for (int64_t t = 0; t < problem.steps; ++t)
        sum += basis(node, t) * read(problem.rhs, place.index(problem.rhs, t, channel));
      values[node] = sum / read(problem.weights, place.index(problem.weights, step[node]));
    }
  }
};

HPF_INLINE Nodes find_nodes(const HpfProblem& problem, Place place, int observations) {
  Nodes nodes{problem, place, 0, {}};
  for (int64_t t = 0; t < problem.steps && nodes.count < observations; ++t)
    if (weight_at(problem, place, t) > 0) nodes.step[nodes.count++] = t;
  return nodes;
}

// Overwrites the fit of one system in the output tensor, for the sweeps that keep no whole series in the workspace.
HPF_RARE void mend_output(const HpfProblem& problem, Place place, int64_t channels, int observations) {
  const Nodes nodes = find_nodes(problem, place, observations);
  for (int64_t c = 0; c < channels; ++c) {
    double values[HPF_MAX_ORDER];
    nodes.read_y(c, values);
    for (int64_t t = 0; t < problem.steps; ++t)
      write(problem.out, place.index(problem.out, t, c), nodes.polynomial(values, kNaN, t));
  }
}

// The same for its gradients. D takes the polynomial to zero, so alpha has none.
HPF_RARE void mend_gradients(const HpfProblem& problem, Place place, int observations) {
  const Nodes nodes = find_nodes(problem, place, observations);
  double fit[HPF_MAX_ORDER], adjoint[HPF_MAX_ORDER];
  nodes.read_y(0, fit);
  nodes.solve_rhs(0, adjoint);
  for (int64_t t = 0; t < problem.steps; ++t)
    write_step(problem, place, t, nodes.polynomial(fit, 0, t), nodes.polynomial(adjoint, 0, t));
  const HpfArray& rows = problem.rows[0];
  for (int64_t t = 0; rows.data && t < (rows.step ? problem.steps - problem.bandwidth : 1); ++t)
    write(rows, place.index(rows, t), 0);
}

// Overwrites what the sweeps left in one lane.
template <class Tile>
HPF_STAGE void mend_underdetermined(const HpfProblem& problem, const Layout& layout, Tile& tile, Group group, int l) {
  const auto work = tile.work;
  const int64_t steps = problem.steps, channels = layout.channels;
  const Place place = tile.place(l);
  Nodes nodes{problem, place, 0, {}};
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
      nodes.read_y(c, values);
      const double if_empty = problem.task == HPF_SOLVE ? kNaN : 0;
      for (int64_t t = 0; t < steps; ++t)
        lane(work[layout.fit + t * channels + c], l) = nodes.polynomial(values, if_empty, t);
    }
    if (problem.rhs.data) {
      nodes.solve_rhs(c, values);
      for (int64_t t = 0; t < steps; ++t) lane(work[layout.rhs + t * channels + c], l) = nodes.polynomial(values, 0, t);
    }
  }
}

}  // namespace
