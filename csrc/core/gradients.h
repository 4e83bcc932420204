// With z = A^-1 W y and u = A^-1 g: dy = w u, dw = u (y - z) and dalpha = -(D u)(D z).
#pragma once

#include "givens.h"

namespace {

// Adds the group's share to the gradients of the weights and alphas, and turns u into the gradient of y.
template <int P, class Tile>
HPF_STAGE void form_gradients(const HpfProblem& problem, const Layout& layout, typename Tile::Buffer work,
                              Group group) {
  using V = typename Tile::Value;
  const Grid<Tile> grid(problem, work + layout.times);
  const auto y = work + layout.y, z = work + layout.fit, u = work + layout.rhs;
  const int64_t steps = problem.steps, channels = layout.channels;
  for (int64_t t = 0; t < steps; ++t) {
    const int64_t first = t * channels + group.first, end = t * channels + group.end;
    for (int64_t q = 0; q < problem.penalties; ++q) {
      if (!problem.rows[q].data || t + problem.orders[q] >= steps) continue;
      const int64_t slot = problem.rows[q].step ? t : 0;
      V row[P + 1], sum = group.first || slot < t ? work[layout.rows[q] + slot] : V(0.0);
      grid.template penalty_row<P>(problem.orders[q], t, row);
      for (int64_t at = first; at < end; ++at) {
        V du = 0.0, dz = 0.0;
        HPF_UNROLL
        for (int j = 0; j <= P; ++j) {
          du = du + row[j] * u[at + j * channels];
          dz = dz + row[j] * z[at + j * channels];
        }
        sum = sum - du * dz;
      }
      work[layout.rows[q] + slot] = sum;
    }
    if (problem.extra.data) {
      V sum = group.first ? work[layout.extra + t] : V(0.0);
      for (int64_t at = first; at < end; ++at) sum = sum + if_number(y[at], u[at] * (y[at] - z[at]), 0.0);
      work[layout.extra + t] = sum;
    }
    const V weight = work[layout.used + t];
    for (int64_t at = first; at < end; ++at) u[at] = weight * u[at];
  }
}

}  // namespace
