// A = U' diag(pivots) U without forming A: start from diag(weights) and rotate each penalty row in, with the
// square-root-free Givens rotations of Gentleman (1973). Forming A would square the condition number.
#pragma once

#include "penalty.h"

namespace {

// The weight of a gap. It is too small to move a fit, and spares every rotation a test for a zero pivot.
constexpr double kGapWeight = 1e-290;

template <class V>
struct Rotation {
  V lead, keep, take, inverse;

  // Merges the leading entry of a row of weight `weight` into a positive `pivot`, and leaves the weight of the rest.
  HPF_INLINE void merge(V& pivot, V& weight, const V& entry) {
    const V scaled = weight * entry, merged = pivot + scaled * entry;
    inverse = V(1.0) / merged;
    lead = entry;
    keep = pivot * inverse;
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

// The rows of the factor that a penalty row can still reach. Row 0 is final once its penalty rows are in.
template <int P, class V>
struct Window {
  V pivot[P + 1], upper[P + 1][P + 1];
  Rotation<V> rotation[P + 1];  // those of the last row that was absorbed

  HPF_INLINE void set_row(int j, const V& weight) {
    pivot[j] = larger(weight, kGapWeight);
    HPF_UNROLL
    for (int k = 0; k < j; ++k) upper[k][j] = 0.0;
  }

  // Rotates a row in, and leaves the weight of its residual. The first row after set_row(P) meets only zeros there.
  template <bool kFirst = false>
  HPF_INLINE void absorb(V* row, V& weight) {
    HPF_UNROLL
    for (int j = 0; j <= P; ++j) {
      rotation[j].merge(pivot[j], weight, row[j]);
      HPF_UNROLL
      for (int k = j + 1; k <= P; ++k) {
        if (kFirst && k == P) upper[j][k] = rotation[j].take * row[k];
        else rotation[j].apply(upper[j][k], row[k]);
      }
    }
  }

  // Takes P + 1 values of a right-hand side through the last rotations, and returns the residual of the penalty row.
  template <class Values>
  HPF_INLINE V rotate(Values values, int64_t stride = 1) const {
    V residual = V(0.0) - rotation[0].lead * values[0];
    values[0] = rotation[0].keep * values[0];
    HPF_UNROLL
    for (int j = 1; j <= P; ++j) rotation[j].apply(values[j * stride], residual);
    return residual;
  }

  HPF_INLINE void advance() {
    HPF_UNROLL
    for (int j = 0; j < P; ++j) {
      pivot[j] = pivot[j + 1];
      HPF_UNROLL
      for (int k = 1; k < P; ++k)
        if (k > j) upper[j][k] = upper[j + 1][k + 1];
    }
  }
};

// A running product with its exponent set aside costs far less than a logarithm at each step.
template <class V>
struct LogProduct {
  V mantissa = 1.0, exponent = 0.0;

  HPF_INLINE void multiply(const V& factor) {
    mantissa = mantissa * factor;
    exponent = exponent + (take_exponent(mantissa) - 1023.0);
  }

  HPF_INLINE double logarithm(int at_lane) {
    return lane(exponent, at_lane) * 0.6931471805599453 + log(lane(mantissa, at_lane));
  }
};

// The most cells of a lane that are fetched a whole tile ahead. More would push the workspace out of the cache.
constexpr int64_t kMostFetched = 1024;

// The channels of a lane that share one factorisation.
struct Group {
  int64_t first, end;
};

// Factorises, rotates the fit's right-hand side along, and takes `rhs` through U' and the pivots.
template <int P, class Tile>
HPF_STAGE void factorize(const HpfProblem& problem, const Layout& layout, const Tile& tile, Group group) {
  using V = typename Tile::Value;
  const auto work = tile.work;
  const Grid<Tile> grid(problem, work + layout.times);
  const auto used = work + layout.used, fit = work + layout.fit, rhs = work + layout.rhs;
  const auto factor = work + layout.factor, totals = work + layout.totals;
  const int64_t steps = problem.steps, channels = layout.channels, penalties = problem.penalties;
  const bool fits = layout.fits, substitutes = problem.rhs.data;
  const bool scores = problem.task == HPF_SCORE, keeps_pivots = problem.task == HPF_VARIANCE;

  const bool fetches = channels == 1 && steps <= kMostFetched;
  const auto next_y = tile.lookahead(problem.y, 1, 0, true), next_rhs = tile.lookahead(problem.rhs, 1, 0, true);
  const auto next_weights = tile.lookahead(problem.weights, 1, 0, true);

  Window<P, V> window;
  HPF_UNROLL
  for (int j = 0; j < P; ++j) window.set_row(j, used[j]);
  LogProduct<V> determinant;

  for (int64_t t = 0; t < steps; ++t) {
    if (fetches) {
      next_y.fetch(t);
      next_weights.fetch(t);
      next_rhs.fetch(t);
    }
    window.set_row(P, used[t + P]);

    // Division is the slowest step, so the substitution reuses the last rotation's.
    V inverse = 0.0;
    bool rotated = false;
    for (int64_t q = 0; q < penalties; ++q) {
      if (t + problem.orders[q] >= steps) continue;
      V row[P + 1], weight = work[layout.alphas[q] + (problem.alphas[q].step ? t : 0)];
      grid.template penalty_row<P>(problem.orders[q], t, row);
      window.absorb(row, weight);
      inverse = window.rotation[0].inverse;
      rotated = true;
      if (!fits) continue;
      for (int64_t c = group.first; c < group.end; ++c) {
        const V residual = window.rotate(fit + (t * channels + c), channels);
        if (scores) totals[c] = totals[c] + weight * residual * residual;
      }
    }

    if (scores) {
      determinant.multiply(window.pivot[0]);
    } else {
      HPF_UNROLL
      for (int k = 1; k <= P; ++k) factor[t * P + k - 1] = window.upper[0][k];
    }
    if (keeps_pivots) work[layout.pivots + t] = window.pivot[0];
    if (substitutes) {
      if (!rotated) inverse = V(1.0) / window.pivot[0];
      for (int64_t at = t * channels + group.first; at < t * channels + group.end; ++at) {
        const V value = rhs[at];
        rhs[at] = value * inverse;
        HPF_UNROLL
        for (int k = 1; k <= P; ++k) rhs[at + k * channels] = rhs[at + k * channels] - window.upper[0][k] * value;
      }
    }
    window.advance();
  }

  if (!scores) return;
  for (int l = 0; l < Tile::kLanes; ++l) {
    const double logdet = determinant.logarithm(l);
    for (int64_t c = group.first; c < group.end; ++c) lane(work[layout.extra + c], l) = logdet;
  }
}

// Solves `steps` rows of U x = values in place. The P steps after them hold their solution already.
// Meanwhile it fetches the part of the output that is stored next.
template <int P, class Tile>
HPF_STAGE void substitute_back(typename Tile::Buffer factor, typename Tile::Buffer values, int64_t steps,
                               int64_t channels, Group group, const typename Tile::Lookahead output) {
  using V = typename Tile::Value;
  if (group.end - group.first == 1) {
    // Each step waits for the one after it, which is quicker through registers than through memory.
    const auto channel = values + group.first;
    V later[P + 1];
    HPF_UNROLL
    for (int k = 1; k <= P; ++k) later[k] = channel[(steps - 1 + k) * channels];
    for (int64_t t = steps - 1; t >= 0; --t) {
      output.fetch(t);
      later[0] = channel[t * channels];
      HPF_UNROLL
      for (int k = P; k >= 1; --k) later[0] = later[0] - factor[t * P + k - 1] * later[k];
      channel[t * channels] = later[0];
      HPF_UNROLL
      for (int k = P; k >= 1; --k) later[k] = later[k - 1];
    }
    return;
  }
  for (int64_t t = steps - 1; t >= 0; --t) {
    V upper[P];
    HPF_UNROLL
    for (int k = 0; k < P; ++k) upper[k] = factor[t * P + k];
    for (int64_t at = t * channels + group.first; at < t * channels + group.end; ++at) {
      output.fetch(at);
      V value = values[at];
      HPF_UNROLL
      for (int k = P; k >= 1; --k) value = value - upper[k - 1] * values[at + k * channels];
      values[at] = value;
    }
  }
}

}  // namespace
