// The band of A^-1, in one backward sweep over the factor.
#pragma once

#include "givens.h"

namespace {

// Under the posterior, z[t] = e[t] - sum of U[t][k] z[t + k], with independent e[t] of variance 1 / pivot[t].
// The covariance of z[t .. t + P] is carried as root * diag(spread) * root', with a unit upper triangular root:
// carrying the covariance itself (Takahashi's recurrence) cancels badly at large alpha.
template <int P, class Tile>
HPF_STAGE void sweep_variance(const HpfProblem& problem, const Layout& layout, typename Tile::Buffer work) {
  using V = typename Tile::Value;
  const Grid<Tile> grid(problem, work + layout.times);
  const int64_t steps = problem.steps;
  V spread[P + 1], root[P + 1][P + 1];
  HPF_UNROLL
  for (int j = 0; j <= P; ++j) {
    spread[j] = kGapWeight;  // nothing lies beyond the end, but a rotation needs a positive pivot
    HPF_UNROLL
    for (int k = j + 1; k <= P; ++k) root[j][k] = 0.0;
  }

  for (int64_t t = steps - 1; t >= 0; --t) {
    V variance = spread[0] = V(1.0) / work[layout.pivots + t];
    const auto upper = work + (layout.factor + t * P);
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) {
      V sum = upper[k - 1];
      HPF_UNROLL
      for (int j = 1; j < k; ++j) sum = sum + upper[j - 1] * root[j][k];
      root[0][k] = V(0.0) - sum;
      variance = variance + spread[k] * sum * sum;
    }
    work[layout.fit + t] = variance;

    for (int64_t q = 0; q < problem.penalties; ++q) {
      if (!problem.rows[q].data || t + problem.orders[q] >= steps) continue;
      V row[P + 1], total = 0.0;
      grid.template penalty_row<P>(problem.orders[q], t, row);
      HPF_UNROLL
      for (int k = 0; k <= P; ++k) {
        V sum = row[k];
        HPF_UNROLL
        for (int j = 0; j < k; ++j) sum = sum + row[j] * root[j][k];
        total = total + spread[k] * sum * sum;
      }
      work[layout.rows[q] + t] = total;
    }

    // z[t + P] leaves the window: rotate its column into the others, then make room for z[t - 1].
    HPF_UNROLL
    for (int k = P - 1; k >= 0; --k) {
      Rotation<V> rotation;
      rotation.merge(spread[k], spread[P], root[k][P]);
      HPF_UNROLL
      for (int j = 0; j < k; ++j) rotation.apply(root[j][k], root[j][P]);
    }
    HPF_UNROLL
    for (int k = P; k >= 1; --k) {
      spread[k] = spread[k - 1];
      HPF_UNROLL
      for (int j = 1; j < k; ++j) root[j][k] = root[j - 1][k - 1];
    }
  }
}

}  // namespace
