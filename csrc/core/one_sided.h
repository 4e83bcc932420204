// The one-sided filter. Once penalty row t is rotated in, the window is the end of the factor of the first t + P + 1
// steps. Its last row has no entry but the diagonal, so its right-hand side is the last value of their fit.
#pragma once

#include "inputs.h"

namespace {

// A window and the right-hand side of its rows.
template <int P, class V>
struct Filter {
  Window<P, V> window;
  V fit[P + 1];

  // A value of weight 0 is left out, unless the gradient of that weight depends on it.
  HPF_INLINE void set_row(int j, const V& value, const V& weight, bool keeps_unweighted) {
    const V number = if_number(value, value, 0.0);
    window.set_row(j, if_number(value, weight, 0.0));
    fit[j] = keeps_unweighted ? number : if_above(weight, 0.0, number, 0.0);
  }

  HPF_INLINE void absorb(V* row, V weight) {
    window.template absorb<true>(row, weight);
    window.rotate(fit);
  }

  HPF_INLINE void advance() {
    window.advance();
    HPF_UNROLL
    for (int j = 0; j < P; ++j) fit[j] = fit[j + 1];
  }

  // Moves the window_size(P) values that pass from one step to the next.
  template <bool kSave, class Buffer>
  HPF_INLINE void exchange(Buffer saved) {
    int at = 0;
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      HPF_UNROLL
      for (int k = j; k <= P; ++k) {
        V& value = k == j ? window.pivot[j] : k == P ? fit[j] : window.upper[j][k];
        if (kSave) saved[at++] = value;
        else value = saved[at++];
      }
    }
  }
};

// Replaces y by its filtered values; or, for the gradients, saves the filter before each step instead.
template <int P, class Tile>
HPF_STAGE void filter_forward(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  using V = typename Tile::Value;
  const auto y = tile.work + layout.y, weights = tile.work + layout.weights, alphas = tile.work + layout.alphas[0];
  const Grid<Tile> grid(problem, tile.work + layout.times);
  const bool saves = problem.task == HPF_ONE_SIDED_GRADIENTS, keeps_unweighted = problem.extra.data;
  V bad = 0.0;
  for (int64_t t = 0; problem.check && t < problem.steps; ++t) bad = find_bad(magnitude(y[t]), weights[t], bad);
  if (any_nonzero(bad)) tile.flags |= HPF_BAD_VALUE;

  Filter<P, V> filter;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) filter.set_row(j, y[j], weights[j], keeps_unweighted);
  for (int64_t t = 0; t + P < problem.steps; ++t) {
    if (saves) filter.template exchange<true>(tile.work + (layout.factor + t * window_size(P)));
    filter.set_row(P, y[t + P], weights[t + P], keeps_unweighted);
    V row[P + 1];
    grid.template penalty_row<P>(P, t, row);
    filter.absorb(row, alphas[problem.alphas[0].step ? t : 0]);
    if (!saves) y[t + P] = filter.fit[P];
    filter.advance();
  }
}

// Takes the gradient of a filter back through absorb(row, alpha), and returns the gradient of alpha.
//
// A rotation gives merged = pivot + weight e^2, keep = pivot / merged and take = weight e / merged. Since
// keep + take e = 1, both depend on the pivot and the weight through one number, called `tilt` here.
template <int P, class V>
HPF_INLINE V absorb_backward(const Filter<P, V>& before, const V* penalty_row, V weight, Filter<P, V>& gradient) {
  // The fit is column P + 1. Rotation j meets the row rows[j], with the weight weights[j].
  Rotation<V> rotations[P + 1];
  V rows[P + 2][P + 2], weights[P + 1];
  HPF_UNROLL
  for (int k = 0; k <= P + 1; ++k) rows[0][k] = k <= P ? penalty_row[k] : V(0.0);
  HPF_UNROLL
  for (int j = 0; j <= P; ++j) {
    V pivot = before.window.pivot[j];
    weights[j] = weight;
    rotations[j].merge(pivot, weight, rows[j][j]);
    HPF_UNROLL
    for (int k = j + 1; k <= P + 1; ++k)
      rows[j + 1][k] = rows[j][k] - rows[j][j] * (k <= P ? before.window.upper[j][k] : before.fit[j]);
  }

  V d_row[P + 2], d_weight = 0.0;
  d_row[P + 1] = 0.0;
  HPF_UNROLL
  for (int j = P; j >= 0; --j) {
    const Rotation<V>& rotation = rotations[j];
    const V entry = rotation.lead, d_merged = gradient.window.pivot[j];
    V d_keep = d_weight * weights[j], d_take = 0.0, d_entry = 0.0;
    HPF_UNROLL
    for (int k = j + 1; k <= P + 1; ++k) {
      const V old = k <= P ? before.window.upper[j][k] : before.fit[j];
      V& d_factor = k <= P ? gradient.window.upper[j][k] : gradient.fit[j];
      const V d_new = d_factor;
      d_keep = d_keep + d_new * old;
      d_take = d_take + d_new * rows[j][k];
      d_entry = d_entry - d_row[k] * old;
      d_factor = rotation.keep * d_new - entry * d_row[k];
      d_row[k] = d_row[k] + rotation.take * d_new;
    }
    const V tilt = (entry * d_keep - d_take) * rotation.inverse;
    const V d_squared = d_merged * entry - rotation.keep * tilt;
    gradient.window.pivot[j] = d_merged + rotation.take * tilt;
    d_weight = d_weight * rotation.keep + entry * d_squared;
    d_row[j] = d_entry + weights[j] * (V(2.0) * d_squared - d_take * rotation.inverse);
  }
  return d_weight;
}

// Turns the gradient of the output, in rhs, into that of y, and the weights into theirs.
template <int P, class Tile>
HPF_STAGE void filter_gradients(const HpfProblem& problem, const Layout& layout, Tile& tile) {
  using V = typename Tile::Value;
  filter_forward<P>(problem, layout, tile);
  const auto y = tile.work + layout.y, weights = tile.work + layout.weights, alphas = tile.work + layout.alphas[0];
  const auto grad = tile.work + layout.rhs, d_alphas = tile.work + layout.rows[0];
  const Grid<Tile> grid(problem, tile.work + layout.times);
  const bool keeps_unweighted = problem.extra.data;

  Filter<P, V> filter, gradient;
  HPF_UNROLL
  for (int j = 0; j <= P; ++j) {
    gradient.window.pivot[j] = gradient.fit[j] = 0.0;
    HPF_UNROLL
    for (int k = j + 1; k <= P; ++k) gradient.window.upper[j][k] = 0.0;
  }
  V total = 0.0;
  // The last P turns take no penalty row, and only hand the first steps their gradients.
  for (int64_t t = problem.steps - 1 - P; t >= -P; --t) {
    HPF_UNROLL
    for (int j = P; j >= 0; --j) {
      gradient.window.pivot[j] = j ? gradient.window.pivot[j - 1] : V(0.0);
      gradient.fit[j] = j ? gradient.fit[j - 1] : V(0.0);
      HPF_UNROLL
      for (int k = P; k > j; --k) gradient.window.upper[j][k] = j ? gradient.window.upper[j - 1][k - 1] : V(0.0);
    }
    gradient.fit[P] = gradient.fit[P] + grad[t + P];
    const V value = y[t + P], weight = weights[t + P];
    if (t >= 0) {
      filter.template exchange<false>(tile.work + (layout.factor + t * window_size(P)));
      filter.set_row(P, value, weight, keeps_unweighted);
      V row[P + 1];
      grid.template penalty_row<P>(P, t, row);
      const V d_alpha = absorb_backward(filter, row, alphas[problem.alphas[0].step ? t : 0], gradient);
      total = total + d_alpha;
      if (problem.rows[0].step) d_alphas[t] = d_alpha;
    }
    grad[t + P] = if_number(value, if_above(weight, 0.0, gradient.fit[P], 0.0), 0.0);
    weights[t + P] = if_number(value, gradient.window.pivot[P], 0.0);
  }
  if (problem.rows[0].data && !problem.rows[0].step) d_alphas[0] = total;
}

}  // namespace
