// A = U' diag(pivots) U without forming A: start from diag(weights) and rotate each penalty row in, with the
// square-root-free Givens rotations of Gentleman (1973). Forming A would square the condition number.
#pragma once

#include "penalty.h"

namespace {

template <class V>
struct Rotation {
  V lead, keep, take, inverse;

  // Merges the leading entry of a row of weight `weight` into `pivot`, and leaves the weight of what remains.
  HPF_INLINE void merge(V& pivot, V& weight, const V& entry) {
    const V scaled = weight * entry, merged = pivot + scaled * entry;
    inverse = V(1.0) / if_above(merged, 0.0, merged, 1.0);
    lead = entry;
    keep = if_above(merged, 0.0, pivot * inverse, 1.0);
    take = scaled * inverse;
    weight = weight * keep;
    pivot = merged;
  }

  HPF_INLINE void apply(V& in_factor, V& in_row) const {
    const V old = in_factor;
    in_factor = keep * old + take * in_row;
    in_row = in_row - lead * old;
  }
};

// The channels of a lane that share one factorisation.
struct Group {
  int64_t first, end;
};

// Factorises, rotates the fit's right-hand side along, and takes `rhs` through U' and the pivots.
template <int P, class Tile>
HPF_STAGE void factorize(const HpfProblem& problem, const Layout& layout, const Tile& tile, Group group) {
  using V = typename Tile::Value;
  const auto work = tile.work;
  const auto lookahead = tile.lookahead();
  const Grid<Tile> grid(problem, work + layout.times);
  const auto used = work + layout.used, fit = work + layout.fit, rhs = work + layout.rhs;
  const auto factor = work + layout.factor, totals = work + layout.totals;
  const int64_t steps = problem.steps, channels = layout.channels, penalties = problem.penalties;
  const bool fits = layout.fits, substitutes = problem.rhs.data;
  const bool scores = problem.task == HPF_SCORE, keeps_pivots = problem.task == HPF_VARIANCE;

  // The rows of the factor that a penalty row can still reach.
  V pivot[P + 1], upper[P + 1][P + 1];
  HPF_UNROLL
  for (int j = 0; j < P; ++j) {
    pivot[j] = used[j];
    HPF_UNROLL
    for (int k = j + 1; k < P; ++k) upper[j][k] = 0.0;
  }
  V mantissa = 1.0, exponent = 0.0;

  for (int64_t t = 0; t < steps; ++t) {
    lookahead.fetch(t);
    pivot[P] = used[t + P];
    HPF_UNROLL
    for (int j = 0; j < P; ++j) upper[j][P] = 0.0;

    // Division is the slowest step, so the substitution reuses the last rotation's.
    V inverse = 0.0;
    bool rotated = false;
    for (int64_t q = 0; q < penalties; ++q) {
      if (t + problem.orders[q] >= steps) continue;
      V row[P + 1], weight = work[layout.alphas[q] + (problem.alphas[q].step ? t : 0)];
      grid.template penalty_row<P>(problem.orders[q], t, row);
      Rotation<V> rotation[P + 1];
      HPF_UNROLL
      for (int j = 0; j <= P; ++j) {
        rotation[j].merge(pivot[j], weight, row[j]);
        HPF_UNROLL
        for (int k = j + 1; k <= P; ++k) rotation[j].apply(upper[j][k], row[k]);
      }
      inverse = rotation[0].inverse, rotated = true;
      if (!fits) continue;
      for (int64_t c = group.first; c < group.end; ++c) {
        V residual = 0.0;
        HPF_UNROLL
        for (int j = 0; j <= P; ++j) rotation[j].apply(fit[(t + j) * channels + c], residual);
        if (scores) totals[c] = totals[c] + weight * residual * residual;
      }
    }

    if (scores) {
      // A running product with its exponent set aside costs far less than a logarithm at each step.
      mantissa = mantissa * pivot[0];
      exponent = exponent + (take_exponent(mantissa) - 1023.0);
    } else {
      HPF_UNROLL
      for (int k = 1; k <= P; ++k) factor[t * P + k - 1] = upper[0][k];
    }
    if (keeps_pivots) work[layout.pivots + t] = pivot[0];
    if (substitutes) {
      if (!rotated) inverse = V(1.0) / pivot[0];
      for (int64_t c = group.first; c < group.end; ++c) {
        const V value = rhs[t * channels + c];
        rhs[t * channels + c] = value * inverse;
        HPF_UNROLL
        for (int k = 1; k <= P; ++k) rhs[(t + k) * channels + c] = rhs[(t + k) * channels + c] - upper[0][k] * value;
      }
    }

    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      pivot[j] = pivot[j + 1];
      HPF_UNROLL
      for (int k = j + 1; k < P; ++k) upper[j][k] = upper[j + 1][k + 1];
    }
  }

  if (!scores) return;
  V logdet = exponent * 0.6931471805599453;
  for (int l = 0; l < Tile::kLanes; ++l) lane(logdet, l) += log(lane(mantissa, l));
  for (int64_t c = group.first; c < group.end; ++c) work[layout.extra + c] = logdet;
}

// Solves U x = values in place.
template <int P, class Tile>
HPF_STAGE void substitute_back(typename Tile::Buffer factor, typename Tile::Buffer values, int64_t steps,
                               int64_t channels, Group group) {
  using V = typename Tile::Value;
  for (int64_t t = steps - 1; t >= 0; --t) {
    V upper[P];
    HPF_UNROLL
    for (int k = 0; k < P; ++k) upper[k] = factor[t * P + k];
    for (int64_t c = group.first; c < group.end; ++c) {
      V value = values[t * channels + c];
      HPF_UNROLL
      for (int k = P; k >= 1; --k) value = value - upper[k - 1] * values[(t + k) * channels + c];
      values[t * channels + c] = value;
    }
  }
}

}  // namespace
